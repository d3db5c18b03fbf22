package kannatest

import (
	"crypto/rand"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

type upload struct{ name, mimeType string }

func (s *StandIn) addFileRoutes(routes *http.ServeMux) {
	handle := func(method, route string, serve func(http.ResponseWriter, *http.Request, *project)) {
		routes.HandleFunc(method+" /api/projects/{id}/"+route, s.signedIn(func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if p := s.findProject(r.PathValue("id")); p != nil {
				serve(w, r, p)
			} else {
				answerJSON(w, http.StatusNotFound, Object{"error": "Project not found"})
			}
		}))
	}
	handle("GET", "files/{path}/content", serveProjectFile)
	handle("GET", "paths", servePaths)
	handle("DELETE", "uploads/{name}", func(w http.ResponseWriter, r *http.Request, p *project) {
		answerJSON(w, http.StatusOK, Object{"ok": os.Remove(filepath.Join(p.dir, ".kanna", "uploads", r.PathValue("name"))) == nil})
	})
	if s.options.Later {
		handle("POST", "uploads/tus", s.beginTus)
		handle("PATCH", "uploads/tus/{upload}", s.finishTus)
	} else {
		handle("POST", "uploads", serveMultipart)
	}
	routes.HandleFunc("GET /api/local-file", s.signedIn(func(w http.ResponseWriter, r *http.Request) {
		switch info, err := os.Stat(r.FormValue("path")); {
		case err != nil:
			answerJSON(w, http.StatusNotFound, Object{"error": "File not found"})
		case info.IsDir():
			answerJSON(w, http.StatusNotFound, Object{"error": "Not a file"})
		default: // any file on the host
			http.ServeFile(w, r, r.FormValue("path"))
		}
	}))
	for _, route := range []string{"/api/share/", "/share/", "/api/plugins/"} {
		routes.HandleFunc(route, func(_ http.ResponseWriter, r *http.Request) {
			s.t.Errorf("a request reached %s, which gives away chats or code", r.URL)
		})
	}
}

// serveProjectFile refuses .., but follows links, serves .git and ignores Range.
func serveProjectFile(w http.ResponseWriter, r *http.Request, p *project) {
	if !filepath.IsLocal(r.PathValue("path")) {
		answerJSON(w, http.StatusBadRequest, Object{"error": "Invalid project file path"})
		return
	}
	content, err := os.ReadFile(filepath.Join(p.dir, r.PathValue("path")))
	if err != nil {
		answerJSON(w, http.StatusNotFound, Object{"error": "File not found"})
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content)
}

func servePaths(w http.ResponseWriter, r *http.Request, p *project) {
	paths := []Object{}
	_ = fs.WalkDir(os.DirFS(p.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path, r.FormValue("query")) {
			paths = append(paths, Object{"path": path, "kind": "file"})
		}
		return err
	})
	answerJSON(w, http.StatusOK, Object{"paths": paths})
}

func serveMultipart(w http.ResponseWriter, r *http.Request, p *project) {
	file, header, err := r.FormFile("files")
	if err != nil || header.Size == 0 {
		answerJSON(w, http.StatusInternalServerError, Object{"error": "Upload failed"})
		return
	}
	defer file.Close()
	p.store(w, http.StatusOK, upload{header.Filename, header.Header.Get("Content-Type")}, file)
}

func (s *StandIn) beginTus(w http.ResponseWriter, r *http.Request, p *project) {
	metadata := map[string]string{}
	for pair := range strings.SplitSeq(r.Header.Get("Upload-Metadata"), ",") {
		key, encoded, _ := strings.Cut(pair, " ")
		value, _ := base64.StdEncoding.DecodeString(encoded)
		metadata[key] = string(value)
	}
	id, u := rand.Text(), upload{metadata["filename"], metadata["filetype"]}
	w.Header().Set("Tus-Resumable", "1.0.0")
	w.Header().Set("Location", r.URL.Path+"/"+id)
	switch {
	case u.name == "" || r.Header.Get("Tus-Resumable") != "1.0.0":
		answerJSON(w, http.StatusBadRequest, Object{"error": "Upload filename is required"})
	case r.Header.Get("Upload-Length") == "0":
		p.store(w, http.StatusCreated, u, r.Body)
	default:
		s.uploads[id] = u
		w.WriteHeader(http.StatusCreated)
	}
}

func (s *StandIn) finishTus(w http.ResponseWriter, r *http.Request, p *project) {
	u, begun := s.uploads[r.PathValue("upload")]
	if !begun || r.Header.Get("Upload-Offset") != "0" || r.Header.Get("Content-Type") != "application/offset+octet-stream" {
		answerJSON(w, http.StatusConflict, Object{"error": "Upload failed"})
		return
	}
	p.store(w, http.StatusOK, u, r.Body)
}

// store changes the name as Kanna does, and never overwrites.
func (p *project) store(w http.ResponseWriter, status int, u upload, from io.Reader) {
	folder, extension := filepath.Join(p.dir, ".kanna", "uploads"), filepath.Ext(u.name)
	stem := strings.ReplaceAll(strings.TrimSuffix(u.name, extension), " ", "-")
	name := stem + extension
	for n := 1; ; n++ {
		if _, err := os.Stat(filepath.Join(folder, name)); err != nil {
			break
		}
		name = stem + "-" + strconv.Itoa(n) + extension
	}
	content, err := io.ReadAll(from)
	if err != nil || os.MkdirAll(folder, 0o755) != nil || os.WriteFile(filepath.Join(folder, name), content, 0o644) != nil {
		answerJSON(w, http.StatusInternalServerError, Object{"error": "Upload failed"})
		return
	}
	answerJSON(w, status, Object{"attachments": []Object{{
		"id": rand.Text(), "kind": "file", "displayName": u.name, "mimeType": u.mimeType, "size": len(content),
		"absolutePath": filepath.Join(folder, name), "relativePath": "./.kanna/uploads/" + name,
		"contentUrl": "/api/projects/" + p.id + "/uploads/" + name + "/content",
	}}})
}
