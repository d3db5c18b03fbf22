package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/postern-mcp/postern/internal/fetch"
)

const (
	maxPhotoBytes = 10 << 20
	photosAtOnce  = 4
)

// photoTypes leaves out SVG, which can carry a script.
var photoTypes = []string{"image/jpeg", "image/png", "image/gif", "image/webp"}

// showPhoto fetches a message's photo for the browser, so that its sender learns nothing of that browser, and cannot aim it anywhere.
func (v *visit) showPhoto() error {
	seq, _ := strconv.ParseInt(v.r.PathValue("message"), 10, 64) // there is no message 0
	attachment, err := v.Inbox.Attachment(v.ctx, v.r.PathValue("source"), seq)
	if err != nil {
		return asMissing(err)
	}
	if !attachment.Photo {
		return v.notFound()
	}
	select {
	case v.photoSlots <- struct{}{}:
		defer func() { <-v.photoSlots }()
	case <-v.ctx.Done():
		return v.ctx.Err()
	}
	if err := relayPhoto(v.ctx, v.w, v.photos, attachment.URL); err != nil {
		return refuse(http.StatusBadGateway, "The photo could not be fetched: %.300s.", err)
	}
	return nil
}

func relayPhoto(ctx context.Context, w http.ResponseWriter, client *fetch.Client, url string) error {
	photo, _, err := client.GetKind(ctx, url, "image/*", maxPhotoBytes)
	if err != nil {
		return err
	}
	mediaType := http.DetectContentType(photo)
	if !slices.Contains(photoTypes, mediaType) {
		return errors.New("it is no JPEG, PNG, GIF or WebP")
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")
	w.Header().Set("Cache-Control", "private, max-age=3600")
	_, _ = w.Write(photo) // a browser that has left needs no answer
	return nil
}
