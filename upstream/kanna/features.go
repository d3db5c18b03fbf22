package kanna

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// features is what the connected Kanna can do.
type features struct {
	version  string
	later    bool // than 1.41.6
	packages bool
}

func detectFeatures(ctx context.Context, s *socket, timeout time.Duration) (features, error) {
	read := func(topic string) (reply, error) {
		return s.ask(ctx, request{Type: "subscribe", Topic: object{"type": encode(topic)}}, timeout)
	}
	r, err := read("update")
	if err != nil {
		return features{}, err
	}
	var update struct {
		CurrentVersion string `json:"currentVersion"`
	}
	if err := json.Unmarshal(r.Snapshot.Data, &update); err != nil {
		return features{}, errors.New("its answer names none")
	}
	f := features{version: update.CurrentVersion}
	number := make([]int, 3)
	_, _ = fmt.Sscanf(f.version, "%d.%d.%d", &number[0], &number[1], &number[2]) // "unknown" counts as old
	if f.later = slices.Compare(number, []int{1, 41, 6}) > 0; f.later {
		// An unknown command may never be answered, but an unknown topic always is.
		if r, err = read("package-updates"); errors.Is(err, errUnanswered) {
			return features{}, err
		}
		f.packages = r.Snapshot.Type == "package-updates"
	}
	return f, nil
}

func (f features) has(need string) bool {
	return need == "" || need == needsLater && f.later || need == needsPackages && f.packages
}
