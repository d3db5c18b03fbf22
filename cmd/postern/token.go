package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/safetext"
	"github.com/postern-mcp/postern/internal/store"
)

type tokenCommand struct {
	Create tokenCreateCommand `cmd:"" help:"Make a token and print it, once."`
	List   tokenListCommand   `cmd:"" help:"List the tokens."`
	Revoke tokenRevokeCommand `cmd:"" help:"Revoke a token."`
}

// rightsFlags is what a token or an agent brings to input.caller.
type rightsFlags struct {
	Scope     []string `placeholder:"SCOPE" help:"mcp:read, or mcp:write, which includes it (default: both)."`
	Group     []string `placeholder:"NAME" sep:"none" help:"A group, for input.caller.groups. Repeatable."`
	Attribute []string `placeholder:"KEY=TEXT" sep:"none" aliases:"attr" help:"For input.caller.attributes; KEY:=JSON gives a number, list or object. Repeatable."`
}

func (f rightsFlags) rights() (store.Rights, error) {
	rights := store.Rights{Scopes: strings.Fields(strings.Join(f.Scope, " ")), Groups: f.Group}
	if len(f.Scope) > 0 && len(rights.Scopes) == 0 {
		return rights, errors.New("--scope is empty; give mcp:read or mcp:write")
	}
	if len(f.Attribute) == 0 {
		return rights, nil
	}
	attributes := map[string]json.RawMessage{}
	for _, attribute := range f.Attribute {
		key, text, found := strings.Cut(attribute, "=")
		key, isJSON := strings.CutSuffix(key, ":")
		value := []byte(text)
		if !isJSON {
			value, _ = json.Marshal(text) // a string always marshals
		}
		switch {
		case !found || key == "":
			return rights, fmt.Errorf("--attribute %q: write KEY=TEXT or KEY:=JSON", attribute)
		case !json.Valid(value):
			return rights, fmt.Errorf("--attribute %s: the value after := is not JSON; use = for text", key)
		case attributes[key] != nil:
			return rights, fmt.Errorf("--attribute %s is given twice; for a list write %[1]s:='[\"a\",\"b\"]'", key)
		}
		attributes[key] = value
	}
	var err error
	rights.Attributes, err = json.Marshal(attributes)
	return rights, err
}

// lifetime is a duration that may be given in days.
type lifetime time.Duration

func (l *lifetime) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if days, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d <= 0 {
		return errors.New("expected a time from now, such as 30m, 12h or 90d")
	}
	*l = lifetime(d)
	return nil
}

type tokenCreateCommand struct {
	Name string `arg:"" help:"Who holds it. Policy and the audit log know the holder as token:NAME."`
	rightsFlags
	Expires lifetime `placeholder:"TIME" help:"How long it lasts, such as 12h or 90d (default: until it is revoked)."`
	location
}

func (*tokenCreateCommand) Help() string {
	return `The token alone goes to standard output. Only its hash is kept, so it cannot be shown again.

Example:
  postern token create intern --scope mcp:read --group support --attribute customer=42 --expires 90d`
}

func (c *tokenCreateCommand) Run(ctx context.Context) error {
	rights, err := c.rights()
	if err != nil {
		return err
	}
	state, err := c.openOrCreateStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	token, err := auth.CreateToken(ctx, state, c.Name, rights, time.Duration(c.Expires))
	if err != nil {
		return err
	}
	_, err = fmt.Println(token)
	return err
}

type tokenListCommand struct {
	JSON bool `help:"Print an array of objects, with groups and attributes."`
	location
}

func (c *tokenListCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	tokens, err := state.Tokens(ctx)
	if err != nil {
		return err
	}
	return printRecords(tokens, c.JSON, "NAME\tSCOPES\tCREATED\tEXPIRES\tLAST USED", func(t store.Token) []string {
		expires := minuteOrNever(t.Expires)
		if !t.Expires.IsZero() && time.Now().After(t.Expires) {
			expires = "expired"
		}
		return []string{t.Name, strings.Join(t.Scopes, " "), minuteOrNever(t.Created), expires, minuteOrNever(t.Used)}
	})
}

type tokenRevokeCommand struct {
	Name string `arg:"" help:"The token's name."`
	location
}

func (c *tokenRevokeCommand) Run(ctx context.Context) error {
	state, err := c.openStore(ctx)
	if err != nil {
		return err
	}
	defer state.Close()
	err = state.RevokeToken(ctx, c.Name, time.Now())
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("no token has that name; `postern token list` shows the names")
	}
	if err != nil {
		return err
	}
	fmt.Printf("Revoked %s. A running server refuses it within two seconds.\n", c.Name)
	return nil
}

// printRecords prints a JSON array, or a table under a header with tabs in it.
func printRecords[T any](records []T, asJSON bool, header string, cells func(T) []string) error {
	if asJSON {
		text, err := json.Marshal(append([]T{}, records...))
		if err != nil {
			return err
		}
		var out bytes.Buffer
		if err := json.Indent(&out, safetext.Append(nil, text), "", "  "); err != nil {
			return err
		}
		_, err = fmt.Println(&out)
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	for _, record := range records {
		fmt.Fprintln(table, strings.Join(cells(record), "\t"))
	}
	return table.Flush()
}

func minuteOrNever(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Format("2006-01-02 15:04")
}
