package site

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// Names returns the names of the sites that are in force, in order.
func (s *Sites) Names() []string { return slices.Sorted(maps.Keys(*s.byName.Load())) }

// Reach fails unless a site's app gives some answer.
func (s *Sites) Reach(ctx context.Context, name string) error {
	to := s.find(name)
	if to == nil {
		return nil // a reload has just removed it
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, to.app.inner, nil)
	if err != nil {
		return err
	}
	response, err := to.app.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the app behind %s does not answer: %w", name, err)
	}
	return response.Body.Close()
}
