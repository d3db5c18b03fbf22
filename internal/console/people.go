package console

import (
	"errors"
	"slices"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/people"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	peoplePath  = clientsPath + "/people"
	peopleShown = 100
)

var peopleView = mustView("people.html")

func (c *Console) addPeople() {
	c.handle("GET "+peoplePath, (*visit).people)
	c.handle("POST "+peoplePath, (*visit).blockOrUnblock)
}

// who is a person's address where that is known, and otherwise the id.
func (v *visit) who(id string) string {
	if !auth.IsPerson(id) {
		return id
	}
	if _, known := v.emails[id]; !known {
		person, _ := v.Store.Person(v.ctx, id) // then the id serves
		v.emails[id] = person.Email
	}
	if v.emails[id] == "" {
		return id
	}
	return v.emails[id]
}

func (v *visit) people() error {
	all, err := people.List(v.ctx, v.Store)
	if err != nil {
		return err
	}
	page := struct {
		Search, Self string
		People       []store.Person
		More         bool
	}{Search: v.query("q"), Self: v.session.ID}
	all = slices.DeleteFunc(all, func(p store.Person) bool {
		return !mentions(page.Search, append([]string{p.ID, p.Email}, p.Groups...)...)
	})
	page.People, page.More = firstOf(all, peopleShown)
	return v.show(peopleView, page)
}

func (v *visit) blockOrUnblock() (err error) {
	var said string
	if v.r.PostForm.Has("unblock") {
		said, err = people.Unblock(v.ctx, v.Store, v.field("unblock"))
	} else {
		said, err = people.Block(v.ctx, v.Store, v.Approvals, v.field("block"), v.session.approver())
	}
	v.Guard.Recheck()
	back := link(peoplePath, "q", v.field("q"))
	if mistake, ok := errors.AsType[people.Mistake](err); ok {
		return v.failed(back, "Nothing was changed: %s.", mistake)
	}
	if err != nil {
		return err
	}
	return v.done(back, "%s", said)
}
