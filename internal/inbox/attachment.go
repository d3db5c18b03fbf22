package inbox

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
)

// Attachment is a photo, file or link that came with a message. Its sender chose all of it.
type Attachment struct {
	Kind, URL, Description string
	Photo                  bool
	Host                   string
}

// photoKind fits kinds such as chat.photo and image/png, and the endings of files.
var photoKind = regexp.MustCompile(`(?i)\b(photo|image|sticker|gif|jpe?g|png|webp)\b`)

// attachmentOf returns nil for a message that has none.
func attachmentOf(entry *config.Source, m *store.MessageContent) *Attachment {
	value := entry.Paths.Attachment.Pick(m.Raw)
	a := &Attachment{}
	switch fields := wire.ObjectOf(value); {
	case wire.IsString(value):
		a.URL = jsonpath.Text(value)
	case wire.IsObject(value):
		a.Kind, a.URL, a.Description = fields.String("type"), fields.String("url"), fields.String("description")
	}
	if *a == (Attachment{}) {
		return nil
	}
	if u, err := url.Parse(a.URL); err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && u.User == nil {
		a.Host, a.Photo = u.Host, photoKind.MatchString(cmp.Or(a.Kind, path.Ext(u.Path)))
	}
	a.Kind = strings.TrimPrefix(a.Kind, "chat.")
	return a
}

// Words is a message's text, unless that only stands in for its photo.
func (a *Attachment) Words(text string) string {
	if a == nil || !a.Photo {
		return text
	}
	if standIn := strings.TrimSpace(text); standIn == "" || standIn == a.URL || strings.TrimPrefix(strings.Trim(standIn, "[]"), "chat.") == a.Kind {
		return a.Description
	}
	return text
}

// Attachment returns that of a message, or [ErrNotFound].
func (in *Inbox) Attachment(ctx context.Context, sourceName string, seq int64) (*Attachment, error) {
	entry := in.settings.Load().Sources[sourceName]
	if entry == nil {
		return nil, ErrNotFound
	}
	m, err := in.parts.Store.Message(ctx, sourceName, seq)
	if err != nil {
		return nil, orNotFound(err)
	}
	if a := attachmentOf(entry, &m.Content); a != nil {
		return a, nil
	}
	return nil, ErrNotFound
}
