package config

import (
	"errors"
	"fmt"
	"slices"
)

// Guesses are throttled by address, and the internet has many addresses.
const (
	minPublicPassword = 12
	minDifferent      = 5
)

// WeakPasswords reports each password that could be guessed, if other machines can reach the server.
func (c *Config) WeakPasswords() (err error) {
	if c.ListensOnLoopback() && IsLoopback(c.PublicHost()) {
		return nil
	}
	for _, p := range []struct{ key, text string }{{"password", c.Auth.Password}, {"admin_password", c.Auth.AdminPassword}} {
		characters := slices.Sorted(slices.Values([]rune(p.text)))
		if p.text != "" && (len(characters) < minPublicPassword || len(slices.Compact(characters)) < minDifferent) {
			err = errors.Join(err, c.Mistake(fmt.Sprintf("other machines can reach this server, and this is easy to guess; use at least %d varied characters, such as those of `openssl rand -hex 16`", minPublicPassword), "auth", p.key))
		}
	}
	return err
}
