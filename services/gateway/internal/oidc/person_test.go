package oidc

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
)

func personOf(t *testing.T, claim, said string) (Person, error) {
	var parsed claims
	require.NoError(t, json.Unmarshal([]byte(said), &parsed))
	p := Provider{settings: config.OIDC{Issuer: "https://id.example.com", GroupsClaim: claim, Groups: []config.OIDCGroup{
		{Group: "devs", Role: "submitter"}, {Group: "lead@example.com", Role: "admin"},
	}}}
	return p.person(parsed)
}

func TestGroupsAreFoundInEachShapeOfClaim(t *testing.T) {
	for claim, said := range map[string]string{
		"":                           `{"groups": [7, "other", "devs"]}`,
		"hd":                         `{"hd": "devs"}`,
		"realm_access.roles":         `{"realm_access": {"roles": ["devs"]}}`,
		"https://example.com/groups": `{"https://example.com/groups": ["devs"]}`,
	} {
		person, err := personOf(t, claim, said)
		require.NoError(t, err, claim)
		require.Equal(t, map[string]string{"default": "submitter"}, person.Roles, claim)
	}
	_, err := personOf(t, "", `{"roles": ["devs"]}`)
	require.ErrorContains(t, err, `id.example.com lists none in the claim "groups"`)
}

func TestAnUnverifiedAddressGivesNoRole(t *testing.T) {
	for verified, admitted := range map[string]bool{`true`: true, `false`: false, `"false"`: false} {
		_, err := personOf(t, "email", `{"email": "lead@example.com", "email_verified": `+verified+`}`)
		require.Equal(t, admitted, err == nil, verified)
	}
}

func TestANameIsOneLineThatEndsWithTheAccount(t *testing.T) {
	for said, name := range map[string]string{
		`"sub": "7"`: "7 (7)",
		`"sub": "7", "name": "admin", "preferred_username": "guest"`:                    "admin (guest)",
		`"sub": "7", "name": "A\n\u001b\u202eB", "email": "a@example.com"`:              "A B (a@example.com)",
		`"sub": "7", "name": "A", "email": "lead@example.com", "email_verified": false`: "A (7)",
	} {
		person, err := personOf(t, "", `{"groups": ["devs"], `+said+`}`)
		require.NoError(t, err)
		require.Equal(t, name, person.Name)
	}
}
