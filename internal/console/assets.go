package console

import (
	"embed"
	"io"
	"io/fs"
	"net/http"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/htmlpage"
)

//go:embed pages assets
var files embed.FS

// asset is all the files of one kind, joined. Its path changes with its text.
type asset struct{ path, mediaType, text string }

var (
	style  = join(".css", "text/css", htmlpage.BaseStyle)
	script = join(".js", "text/javascript", "'use strict';\n")
)

func join(extension, mediaType, text string) asset {
	names, _ := fs.Glob(files, "assets/*"+extension) // fails only for a bad pattern
	for _, name := range names {
		part, _ := files.ReadFile(name) // it was just listed
		text += "\n" + string(part)
	}
	return asset{home + "/assets/" + auth.HashSecret(text)[:12] + extension, mediaType + "; charset=utf-8", text}
}

func (c *Console) addAssets() {
	for _, a := range []asset{style, script} {
		c.mux.HandleFunc("GET "+a.path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", a.mediaType)
			w.Header().Set("Cache-Control", "max-age=31536000, immutable")
			_, _ = io.WriteString(w, a.text) // a browser that has left needs no answer
		})
	}
}
