package sandbox

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The rest of Postern's environment may hold its secrets.
var (
	basicVariable       = regexp.MustCompile(`^(PATH|TZ|LANG|LANGUAGE|LC_[A-Z]+)=`)
	certificateVariable = regexp.MustCompile(`^(SSL_CERT_FILE|SSL_CERT_DIR|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|CURL_CA_BUNDLE|GIT_SSL_CAINFO)=`)
	proxyVariable       = regexp.MustCompile(`^(?i:(http|https|all|no)_proxy)=`)
)

func inherited(names *regexp.Regexp) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !names.MatchString(variable) })
}

// environment gives the configured variables the last word.
func (s *Sandbox) environment(private ...string) []string {
	var proxies []string
	if !s.Network.None && s.Network.Hosts == nil {
		if proxies = inherited(proxyVariable); len(proxies) > 0 {
			proxies = append(proxies, nodeUsesProxy)
		}
	}
	return lastOfEach(slices.Concat(inherited(basicVariable), inherited(certificateVariable), proxies, private, s.Env))
}

// nodeUsesProxy makes Node's fetch and https obey the proxy variables, from 22.21 and 24.
const nodeUsesProxy = "NODE_USE_ENV_PROXY=1"

// throughProxy replaces the proxy variables of an environment.
func throughProxy(environment []string, address string) []string {
	environment = slices.DeleteFunc(environment, proxyVariable.MatchString)
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		environment = append(environment, name+"=http://"+address)
	}
	return lastOfEach(append(environment, nodeUsesProxy))
}

func lastOfEach(variables []string) (kept []string) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		kept = append(slices.DeleteFunc(kept, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") }), variable)
	}
	return kept
}

func inheritedCertificates() (paths []string) {
	for _, variable := range inherited(certificateVariable) {
		_, value, _ := strings.Cut(variable, "=")
		paths = append(paths, slices.DeleteFunc(filepath.SplitList(value), func(path string) bool { return !filepath.IsAbs(path) })...)
	}
	return paths
}

// InheritedSecrets lists the passwords in the proxy variables that a child is given.
func InheritedSecrets() (secrets []string) {
	for _, variable := range inherited(proxyVariable) {
		_, value, _ := strings.Cut(variable, "=")
		if u, err := url.Parse(value); err == nil {
			if password, _ := u.User.Password(); password != "" {
				secrets = append(secrets, password, u.User.String())
			}
		}
	}
	return secrets
}
