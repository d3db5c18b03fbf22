package console

import (
	"bytes"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/postern-mcp/postern/internal/fetch"
)

func TestOnlyAnImageIsRelayedAsAPhoto(t *testing.T) {
	var photo bytes.Buffer
	if err := png.Encode(&photo, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	bodies := map[string][]byte{
		"/photo": photo.Bytes(), "/page": []byte("<html>"), "/drawing": []byte(`<svg xmlns="http://www.w3.org/2000/svg"/>`),
		"/huge": append(bytes.Clone(photo.Bytes()), make([]byte, maxPhotoBytes)...),
	}
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "image/jpeg")
		_, _ = w.Write(bodies[r.URL.Path])
	}))
	defer host.Close()
	for path := range bodies {
		w := httptest.NewRecorder()
		err := relayPhoto(t.Context(), w, fetch.New(host.Client().Transport), host.URL+path)
		if path == "/photo" && (w.Header().Get("Content-Type") != "image/png" || !bytes.Equal(w.Body.Bytes(), photo.Bytes())) {
			t.Errorf("the photo came as %v: %v", w.Header(), err)
		}
		if path != "/photo" && (err == nil || w.Body.Len() > 0) {
			t.Errorf("%s was relayed", path)
		}
	}
}
