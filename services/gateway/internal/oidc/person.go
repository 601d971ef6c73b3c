package oidc

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// Person is somebody whom the provider has signed in.
type Person struct {
	// Subject is the provider's lasting id for them.
	Subject string
	// Name is what the journal shows beside what they do.
	Name string
	// Roles has their strongest role in each tenant.
	Roles map[string]string
}

// Rules identifies the settings that decide who gets which role. It is empty if there is no provider.
func (p *Provider) Rules() string {
	if p == nil {
		return ""
	}
	s := p.settings
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", s.Issuer, s.ClientID, s.GroupsClaim, s.Groups)))
}

func (p *Provider) groupsClaim() string { return cmp.Or(p.settings.GroupsClaim, "groups") }

func (p *Provider) person(said claims) (Person, error) {
	// Anybody can type an address that is not theirs. Some providers send this flag as a string.
	if fmt.Sprint(said["email_verified"]) == "false" {
		delete(said, "email")
	}
	subject, _ := said["sub"].(string)
	person := Person{Subject: subject, Name: said.name(), Roles: map[string]string{}}
	groups := said.list(p.groupsClaim())
	for _, rule := range p.settings.Groups {
		tenant := cmp.Or(rule.Tenant, access.DefaultTenant)
		stronger := slices.Index(config.PeoplesRoles, rule.Role) > slices.Index(config.PeoplesRoles, person.Roles[tenant])
		if stronger && slices.Contains(groups, rule.Group) {
			person.Roles[tenant] = rule.Role
		}
	}
	switch {
	case len(person.Roles) > 0:
		return person, nil
	case len(groups) == 0:
		return Person{}, refuse.Forbidden.Errorf("%s is in no group that may use this server: %s lists none in the claim %q. Ask an admin to add you to a group, or to check oidc.groups_claim and oidc.scopes",
			person.Name, p.Name(), p.groupsClaim())
	}
	return Person{}, refuse.Forbidden.Errorf("%s is in no group that may use this server: ask an admin to add one of yours (%.500s) to oidc.groups", person.Name, strings.Join(groups, ", "))
}

type claims map[string]any

// name ends with the account, because people choose their own display names and could choose another's, or a token's.
func (c claims) name() string {
	account := cmp.Or(c.text("email"), c.text("preferred_username"), c.text("sub"))
	return fmt.Sprintf("%.60s (%.120s)", cmp.Or(c.text("name"), c.text("preferred_username"), account), account)
}

// text returns a claim as one printable line.
func (c claims) text(name string) string {
	value, _ := c[name].(string)
	return strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// find takes a claim's name, or a path into nested claims such as realm_access.roles.
func (c claims) find(name string) any {
	if value, ok := c[name]; ok {
		return value
	}
	outer, rest, _ := strings.Cut(name, ".")
	if inner, ok := c[outer].(map[string]any); ok {
		return claims(inner).find(rest)
	}
	return nil
}

// list reads a claim that is one string or several.
func (c claims) list(name string) []string {
	value := c.find(name)
	items, several := value.([]any)
	if !several {
		items = []any{value}
	}
	var texts []string
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}
