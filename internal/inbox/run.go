package inbox

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"time"
)

const upkeepEvery = 30 * time.Second

// Run keeps the configured sources going until ctx ends, and then lets their deliveries finish.
func (in *Inbox) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { in.parts.Approvals.Follow(ctx, in.holdEnded) })
	upkeep := time.Tick(upkeepEvery)
	for {
		in.reconcile(ctx)
		if err := in.keepUp(ctx); err != nil && ctx.Err() == nil {
			in.parts.Log.Error("keeping up the inbox failed", "error", err)
		}
		select {
		case <-in.changed:
		case <-upkeep:
		case <-ctx.Done():
			for _, w := range *in.workers.Load() {
				<-w.done
			}
			return
		}
	}
}

// reconcile leaves alone the sources whose entries have not changed.
func (in *Inbox) reconcile(ctx context.Context) {
	sources, workers := in.settings.Load().Sources, maps.Clone(*in.workers.Load())
	maps.DeleteFunc(workers, func(name string, w *worker) bool {
		if reflect.DeepEqual(w.entry, sources[name]) {
			return false
		}
		w.stop()
		<-w.done
		return true
	})
	for name, entry := range sources {
		if workers[name] == nil {
			workers[name] = in.startWorker(ctx, name, entry)
		}
	}
	in.workers.Store(&workers)
}

func (in *Inbox) keepUp(ctx context.Context) error {
	known, err := in.parts.Store.Sources(ctx)
	for _, row := range known {
		if entry := in.settings.Load().Sources[row.Name]; entry != nil {
			err = errors.Join(err, in.parts.Store.PruneInbox(ctx, row.Name, time.Now().Add(-entry.Keep)), in.keepUpReplies(ctx, row.Name))
		} else if (*in.workers.Load())[row.Name] == nil {
			err = errors.Join(err, in.retire(ctx, row, known))
		}
	}
	return err
}

// wake has a source look for messages to deliver, if it runs here. Elsewhere its timer does.
func (in *Inbox) wake(source string) {
	if w := (*in.workers.Load())[source]; w != nil {
		signal(w.due)
	}
}
