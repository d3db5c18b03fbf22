package console

import (
	"bytes"
	"cmp"
	"errors"
	"html/template"
	"net/http"
	"strings"
	"sync"

	"github.com/postern-mcp/postern/internal/htmlpage"
	"github.com/postern-mcp/postern/policy"
)

// Trusted Types keep even our own script from turning text into markup.
const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; form-action 'self'; " +
	"base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; connect-src 'self'"

// refreshHeader marks the requests with which a page keeps itself up to date.
const refreshHeader = "Postern-Refresh"

var (
	problemView      = mustView("problem.html")
	plainProblemPage = htmlpage.Must(files, "pages/problem.html")
)

// view is one page inside the console's layout. It is parsed at first use, which spares every other command the wait.
type view struct{ template func() *template.Template }

// mustView reads files in pages/ that define "title" and "main".
func mustView(names ...string) view {
	paths := []string{"pages/layout.html"}
	for _, name := range names {
		paths = append(paths, "pages/"+name)
	}
	return view{sync.OnceValue(func() *template.Template {
		return template.Must(template.New("layout.html").Funcs(new(visit).functions()).ParseFS(files, paths...))
	})}
}

// frame is what the layout shows around a page.
type frame struct {
	Style, Script  string
	Navigation     []entry
	Admin, Version string
	Role           policy.Role
	Off            bool
	Notice         notice
	Page           any
}

type entry struct {
	section
	Current bool
	Waiting int
}

// show answers with a page.
func (v *visit) show(page view, data any) error { return v.write(page, http.StatusOK, data) }

func (v *visit) write(shown view, status int, data any) error {
	f := frame{Style: style.path, Script: script.path, Admin: cmp.Or(v.session.Email, v.session.ID), Role: v.session.role, Version: v.Version, Page: data}
	if v.r.Header.Get(refreshHeader) == "" {
		v.takeSealed(noticeCookie, &f.Notice)
	}
	var err error
	if f.Off, err = v.Store.Off(v.ctx); err != nil {
		return err
	}
	for _, s := range v.sections {
		e := entry{section: s, Current: v.r.URL.Path == s.Path || s.Path != home && strings.HasPrefix(v.r.URL.Path, s.Path+"/")}
		if s.waiting != nil {
			if e.Waiting, err = s.waiting(v); err != nil {
				return err
			}
		}
		if e.Waiting > 0 && s.waitingAt != nil {
			e.Path = s.waitingAt(v)
		}
		f.Navigation = append(f.Navigation, e)
	}
	own, err := shown.template().Clone()
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if err := own.Funcs(v.functions()).Execute(&body, f); err != nil {
		return err
	}
	htmlpage.Send(v.w, status, strings.Join(append([]string{contentPolicy}, v.connects...), " "), &body)
	return nil
}

func (v *visit) showProblem(err error) {
	p, ok := errors.AsType[*problem](err)
	if !ok {
		if v.ctx.Err() != nil {
			return
		}
		v.Guard.Log.Error("a page of the console failed", "path", v.r.URL.Path, "error", err)
		p = &problem{http.StatusInternalServerError, "That did not work. The cause is in Postern's log."}
	}
	data := struct{ Title, Text string }{http.StatusText(p.status), p.text}
	if v.session.secret == "" || v.write(problemView, p.status, data) != nil {
		_ = plainProblemPage.Write(v.w, p.status, data) // it answers by itself if it fails
	}
}
