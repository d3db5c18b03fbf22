package idp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// GitHub has no ID token and no discovery. Its REST API says who signed in:
// https://docs.github.com/en/apps/oauth-apps/building-oauth-apps/authorizing-oauth-apps#web-application-flow

const (
	githubPageSize = 100
	maxGitHubPages = 20
	// A page of teams repeats the whole organization for each.
	maxGitHubPageBytes = 2 << 20
)

func githubMetadata(site string) *metadata {
	issuer := site + "/login/oauth"
	return &metadata{
		Issuer: issuer, AuthorizationEndpoint: issuer + "/authorize", TokenEndpoint: issuer + "/access_token",
		AuthMethods: []string{"client_secret_post"}, Prompts: []string{selectAccount},
	}
}

func githubAPI(site string) string {
	if site == "https://github.com" || strings.HasSuffix(site, ".ghe.com") {
		return strings.Replace(site, "://", "://api.", 1)
	}
	return site + "/api/v3" // GitHub Enterprise Server
}

type githubAccount struct {
	ID    json.Number `json:"id"`
	Login string      `json:"login"`
}

type githubEmail struct {
	Email    string `json:"email"`
	Primary  bool   `json:"primary"`
	Verified bool   `json:"verified"`
}

type githubTeam struct {
	Slug         string        `json:"slug"`
	Organization githubAccount `json:"organization"`
}

// githubClaims describes a person as an ID token would. The subject is the
// account's number, since someone else can take a name that was given up.
func (i *Issuer) githubClaims(ctx context.Context, token string) (claims, error) {
	var user githubAccount
	if err := i.askGitHub(ctx, token, "/user", &user); err != nil {
		return nil, err
	}
	person := map[string]any{"login": user.Login}
	if user.ID != "" {
		person["sub"] = user.ID.String()
	}
	if i.asksFor("user:email", "user") {
		emails, err := listGitHub[githubEmail](ctx, i, token, "/user/emails")
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(emails, func(e githubEmail) bool { return e.Primary }); at >= 0 {
			person["email"], person["email_verified"] = emails[at].Email, emails[at].Verified
		}
	}
	if i.asksFor("read:org", "write:org", "admin:org") {
		groups, err := i.githubGroups(ctx, token)
		if err != nil {
			return nil, err
		}
		person["groups"] = groups
	}
	var all claims
	text, _ := json.Marshal(person) // strings and flags
	return all, json.Unmarshal(text, &all)
}

// githubGroups are ORG and ORG:TEAM. GitHub ignores the letter case of these, so each is there in lower case too.
func (i *Issuer) githubGroups(ctx context.Context, token string) ([]string, error) {
	organizations, err := listGitHub[githubAccount](ctx, i, token, "/user/orgs")
	if err != nil {
		return nil, err
	}
	teams, err := listGitHub[githubTeam](ctx, i, token, "/user/teams")
	var groups []string
	for _, organization := range organizations {
		groups = append(groups, organization.Login, strings.ToLower(organization.Login))
	}
	for _, team := range teams {
		name := team.Organization.Login + ":" + team.Slug
		groups = append(groups, name, strings.ToLower(name))
	}
	slices.Sort(groups)
	return slices.Compact(groups), err
}

func (i *Issuer) asksFor(anyOf ...string) bool {
	return slices.ContainsFunc(i.Login.Scopes, func(scope string) bool { return slices.Contains(anyOf, scope) })
}

// listGitHub returns all of a list or fails, since a part would slip past a rule that denies by group.
func listGitHub[T any](ctx context.Context, i *Issuer, token, path string) (all []T, err error) {
	for number := 1; number <= maxGitHubPages; number++ {
		var page []T
		if err := i.askGitHub(ctx, token, fmt.Sprintf("%s?per_page=%d&page=%d", path, githubPageSize, number), &page); err != nil {
			return nil, err
		}
		if all = append(all, page...); len(page) < githubPageSize {
			return all, nil
		}
	}
	return nil, fmt.Errorf("GitHub's %s has %d entries or more", path, maxGitHubPages*githubPageSize)
}

func (i *Issuer) askGitHub(ctx context.Context, token, path string, answer any) error {
	text, _, err := i.client.GetAs(ctx, githubAPI(i.URL)+path, token, maxGitHubPageBytes)
	if err == nil {
		err = json.Unmarshal(text, answer)
	}
	if err != nil {
		return fmt.Errorf("GitHub's %s: %w", path, err)
	}
	return nil
}
