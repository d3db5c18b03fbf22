package selector

import "testing"

func TestSelectors(t *testing.T) {
	kim := Caller{ID: "oidc:https://id.example#u1", Email: "kim@example.com", Groups: []string{"staff", "on-call"}}
	for selector, want := range map[string]bool{
		"*": true, "oidc:*#u1": true, "oidc:https://id.example#u1": true, "oidc:*#u": false, "oidc:*u1*u1": false, "token:*": false,
		"group:staff": true, "group:on-*": true, "group:Staff": false, "group:staf": false,
		"email:KIM@example.com": true, "email:*@example.com": true, "email:*@example.co": false, "email:\u212aim@example.com": false,
	} {
		if got := kim.Fits([]string{"password", selector}); got != want {
			t.Errorf("%s fits: %v", selector, got)
		}
	}
	if (Caller{ID: "email:kim@example.com"}).Fits([]string{"email:*", "group:*"}) {
		t.Error("a caller with no verified address and no groups fits")
	}
}

func TestAddress(t *testing.T) {
	for name, want := range map[string]bool{
		"ann@example.com": true, "email:Ann@Example.com": true, "<ann@example.com>": true,
		"ann": false, "*@example.com": false, "oidc:https://id.example#ann@example.com": false, "token:ann@example.com": false,
	} {
		if got, ok := Address(name); ok != want || ok && got != "ann@example.com" {
			t.Errorf("%q gives %q, %v", name, got, ok)
		}
	}
}
