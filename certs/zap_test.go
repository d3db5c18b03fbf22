package certs

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

func TestStrangersChallengesCannotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		logger := zapLogger(slog.New(slog.NewTextHandler(&out, nil)))
		for i := range 100 {
			logger.With(zap.Int("connection", i)).Error("tls-alpn challenge")
		}
		logger.Error("renewal failed")
		time.Sleep(time.Minute)
		logger.Error("tls-alpn challenge")
		if strings.Count(out.String(), "tls-alpn") != repeatsAMinute+1 || !strings.Contains(out.String(), "renewal failed") {
			t.Errorf("logged:\n%s", &out)
		}
	})
}
