package mask

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestAWatchedSecretCostsAPatternOnlyOnceItShows(t *testing.T) {
	var learned Learned
	for i := range 5000 {
		learned.Watched.Add(fmt.Sprint("other", i), rand.Text())
	}
	masker, err := NewCompiler(nil, &learned).Compile(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, form := range []func(string) string{
		strings.Clone, url.QueryEscape,
		func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
		func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
	} {
		token := "a/" + rand.Text() + "+b=="
		learned.Watched.Add("ann", token, "a short word")
		if got := masker.Text("a short word, " + form(token) + "."); !strings.HasPrefix(got, "a short word, "+Placeholder) || len(learned.Watched.values()) != i+1 {
			t.Errorf("got %s, with %d secrets in use", got, len(learned.Watched.values()))
		}
	}
	inFile := rand.Text()
	learned.Watched.Add("ann", inFile)
	file := func(secret string) string {
		return base64.StdEncoding.EncodeToString([]byte("a note about " + secret + " in a file"))
	}
	if got := masker.Text(file(inFile)); got != file(Placeholder) {
		t.Errorf("a file comes out as %s", got)
	}
	for range 3 * tokensPerOwner {
		learned.Watched.Add("ann", rand.Text())
	}
	if kept := len(learned.Watched.byOwner["ann"]); kept != tokensPerOwner {
		t.Errorf("%d of one owner's are kept", kept)
	}
}
