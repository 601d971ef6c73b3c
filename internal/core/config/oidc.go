package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
)

// OIDC lets people sign in to the console through an OpenID Connect provider. It is off while Issuer is empty.
type OIDC struct {
	Issuer          string `yaml:"issuer"`
	ClientID        string `yaml:"client_id"`
	ClientSecretEnv string `yaml:"client_secret_env"`
	// ConsoleURL is where people open the console. The provider must know it as a redirect URI.
	ConsoleURL string `yaml:"console_url"`
	// Scopes replaces the default: profile, email and, if the provider offers it, groups.
	Scopes []string `yaml:"scopes"`
	// GroupsClaim names the claim that lists a person's groups. Empty means "groups".
	GroupsClaim string      `yaml:"groups_claim"`
	Groups      []OIDCGroup `yaml:"groups"`
}

// OIDCGroup gives the members of a group a role in a tenant. An empty tenant means "default".
type OIDCGroup struct {
	Group  string `yaml:"group"`
	Role   string `yaml:"role"`
	Tenant string `yaml:"tenant"`
}

// PeoplesRoles lists the roles that a group can give, the weakest first.
var PeoplesRoles = []string{"viewer", "submitter", "approver", "admin"}

var validTenant = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

func (c *Config) validateOIDC() error {
	o := c.OIDC
	if o.Issuer == "" && o.ClientID == "" && len(o.Groups) == 0 {
		return nil
	}
	errs := []error{
		checkURL("oidc.issuer", o.Issuer), required("oidc.client_id", o.ClientID),
		checkVariable("oidc.client_secret_env", o.ClientSecretEnv), checkURL("oidc.console_url", o.ConsoleURL),
	}
	if isPlainRemote(o.Issuer) {
		errs = append(errs, wrong("oidc.issuer", "must start with https://, or anyone on the network could pose as the provider"))
	}
	if len(o.Groups) == 0 {
		errs = append(errs, wrong("oidc.groups", "is missing, so nobody could sign in; list a group and its role"))
	}
	for i, group := range o.Groups {
		path := fmt.Sprintf("oidc.groups[%d]", i)
		errs = append(errs, required(path+".group", group.Group), oneOf(path+".role", group.Role, PeoplesRoles...))
		if group.Tenant != "" && !validTenant.MatchString(group.Tenant) {
			errs = append(errs, wrong(path+".tenant", "takes up to 64 lowercase letters, digits, - and _, and begins with a letter or digit"))
		}
	}
	return cmp.Or(errs...)
}

// isPlainRemote reports whether an address reaches another machine without TLS.
func isPlainRemote(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return !ip.IsLoopback() && u.Hostname() != "localhost"
}
