package inbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Status says how the sources are, for `postern status`. It fails if any needs attention.
func (in *Inbox) Status(ctx context.Context) (string, error) {
	sources, err := in.Sources(ctx)
	if err != nil || len(sources) == 0 {
		return "none", err
	}
	states := make([]string, len(sources))
	for i, s := range sources {
		states[i] = s.Name + ": " + s.State
		causes := []string{s.Error, s.Gap.Text}
		if s.Undelivered > 0 && s.DeliveryError != "" {
			causes = append(causes, fmt.Sprintf("%d not delivered: %s", s.Undelivered, s.DeliveryError))
		}
		if causes = slices.DeleteFunc(causes, func(cause string) bool { return cause == "" }); len(causes) > 0 {
			states[i] += " (" + strings.Join(causes, "; ") + ")"
		}
	}
	text := strings.Join(states, ", ")
	if slices.ContainsFunc(sources, SourceView.NeedsAttention) {
		return "", errors.New(text)
	}
	return text, nil
}
