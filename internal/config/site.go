package config

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/idna"
)

// Each site has a certificate, and Let's Encrypt gives a domain 50 a week.
const maxSites = 50

// Site is an app's own web pages, served under a host name of their own.
type Site struct {
	Upstream string `yaml:"upstream"`
	URL      string `yaml:"url"`          // the app's origin; filled in from Upstream
	CAFile   string `yaml:"ca_file,path"` // the authority of an app at https://
	// These take the place of the certificate that tls gives.
	CertFile string `yaml:"cert_file,path"`
	KeyFile  string `yaml:"key_file,path"`

	// Origin is where browsers find it: the public URL's scheme and port, with the site's name.
	Origin string
	// Socket is the Unix socket over which URL is reached, if any.
	Socket string
}

// Sites holds the sites by host name, in lower-case ASCII.
type Sites map[string]*Site

// Names returns the sites' names in order.
func (s Sites) Names() []string { return slices.Sorted(maps.Keys(s)) }

// WebApp is an [App] that may serve pages of its own.
type WebApp interface {
	// WebURL is any URL of the app, which may be that of a Unix socket, or empty if it has none.
	WebURL() string
}

func (c *Config) completeSites(root Position) {
	public, err := url.Parse(c.PublicURL)
	if len(c.Sites) == 0 || err != nil || root.Key("public_url").Failed() || public.Host == "" {
		return
	}
	at := root.Key("sites")
	if len(c.Sites) > maxSites {
		at.Fail("there are %d sites, and %d is the most", len(c.Sites), maxSites)
	}
	if !c.Auth.hasAdministrators() && !root.withoutApps {
		at.Fail("only an administrator can open a site, and there is none; set auth.admin_password, or admin_groups for a provider")
	}
	written := c.Sites
	c.Sites = Sites{}
	for _, key := range written.Names() {
		site, at := written[key], at.Key(key)
		if site == nil {
			site = new(Site)
		}
		name := c.checkSiteName(key, public, site, at)
		if c.Sites[name] != nil {
			at.Fail("%s is here twice; remove one", name)
		}
		c.Sites[name], site.Origin = site, origin(public.Scheme, name, public.Port())
		c.checkSiteApp(site, at)
		switch {
		case (site.CertFile == "") != (site.KeyFile == ""):
			at.Fail("give both cert_file and key_file, or neither")
		case site.CertFile != "" && c.TLS == nil:
			at.Key("cert_file").Fail("Postern does not end TLS here; give the certificate to the proxy that does, or set tls")
		}
	}
}

// checkSiteName returns the name as browsers send it.
func (c *Config) checkSiteName(key string, public *url.URL, site *Site, at Position) string {
	name, err := idna.Lookup.ToASCII(strings.TrimSuffix(key, "."))
	_, notAddress := netip.ParseAddr(name)
	switch {
	case err != nil || notAddress == nil || slices.Contains(strings.Split(name, "."), ""):
		at.Fail("expected a host name alone, such as kanna.example.com; a site has the scheme and port of public_url")
	case name == public.Hostname() || name == "localhost":
		at.Fail("the console is served under this name, and the app's pages could use it; give the site a name of its own")
	case public.Scheme == "http" && !strings.HasSuffix(name, ".localhost"):
		at.Fail("without https, a site is for this machine only; name it like kanna.localhost, or start public_url with https://")
	case c.TLS != nil && c.TLS.ACME != nil && c.TLS.ACME.Directory == "" && site.CertFile == "" && !isPublicHost(name):
		at.Fail("Let's Encrypt needs a public DNS name; use such a name, or give the site cert_file and key_file")
	}
	return name
}

func (c *Config) checkSiteApp(site *Site, at Position) {
	if (site.Upstream == "") == (site.URL == "") {
		at.Fail(`name the app in one way: with upstream, or with a url such as "http://127.0.0.1:3210"`)
		return
	}
	if site.URL != "" {
		u, socket, ok := ParseAppURL(site.URL, "/", at.Key("url"))
		if !ok {
			return
		}
		site.Socket = socket
		if site.URL = origin(u.Scheme, strings.ToLower(u.Hostname()), u.Port()); strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
			at.Key("url").Fail("a site serves all of an app; give its address alone: %s", site.URL)
		}
		return
	}
	entry, found := c.Upstreams[site.Upstream]
	app, isWeb := entry.App.(WebApp)
	switch {
	case at.withoutApps:
	case !found:
		at.Key("upstream").Fail("there is no such upstream; %s", Suggest(site.Upstream, c.Upstreams.Names()))
	case !isWeb || app.WebURL() == "":
		at.Key("upstream").Fail("Postern knows no web address of this upstream; give the site a url instead")
	default:
		address, socket := SplitSocketURL(app.WebURL(), "/")
		if u, err := url.Parse(address); err == nil { // otherwise the upstream has the mistake
			site.URL, site.Socket = origin(u.Scheme, strings.ToLower(u.Hostname()), u.Port()), socket
		}
	}
}

// hasAdministrators leaves it to policy who among a provider's people is one.
func (a *Auth) hasAdministrators() bool {
	return a.AdminPassword != "" || slices.ContainsFunc(a.Issuers, func(i Issuer) bool { return i.Login != nil })
}
