package config

import (
	"cmp"
	"os"
	"regexp"
	"strings"
)

// The clouds that a model's provider can be.
const (
	Bedrock = "bedrock"
	Vertex  = "vertex"
	Azure   = "azure"
)

// cloudVariables are those that decide a cloud's address or account.
var cloudVariables = map[string][]string{
	Bedrock: {"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK"},
	Vertex:  {"GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_APPLICATION_CREDENTIALS"},
	Azure:   {"AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"},
}

// A region becomes part of a host's name, and a project part of a path.
var (
	validRegion  = regexp.MustCompile(`^[a-z0-9-]*$`)
	validProject = regexp.MustCompile(`^[a-z0-9.:-]*$`)
)

// fillCloud completes the address, protocol and key of a model in a cloud. It returns the cloud's id in the catalogue.
func (m *Model) fillCloud() string {
	// Only orchestrators need these variables, so a model that lacks one still loads.
	orVariable := func(value string, variables ...string) string {
		value = cmp.Or(value, strings.TrimSpace(os.Getenv(firstSet(variables...))))
		if value == "" {
			m.UnsetVariable = cmp.Or(m.UnsetVariable, variables[0])
		}
		return value
	}
	if strings.Contains(m.Model, "claude") || strings.HasPrefix(m.Model, "arn:") {
		m.API = cmp.Or(m.API, AnthropicMessages)
	}
	id, keyEnv := m.Provider, ""
	switch m.Provider {
	case Bedrock:
		m.Region = orVariable(m.Region, "AWS_REGION", "AWS_DEFAULT_REGION")
		m.BaseURL, keyEnv = cmp.Or(m.BaseURL, "https://bedrock-runtime."+m.Region+".amazonaws.com"), "AWS_BEARER_TOKEN_BEDROCK"
	case Vertex:
		m.Region = cmp.Or(m.Region, os.Getenv("GOOGLE_CLOUD_LOCATION"), "global")
		m.Project, id = orVariable(m.Project, "GOOGLE_CLOUD_PROJECT"), "vertexai"
		m.BaseURL = strings.TrimSuffix(cmp.Or(m.BaseURL, vertexAddress(m.Region)), "/v1") + "/v1/projects/" + m.Project + "/locations/" + m.Region
	case Azure:
		m.BaseURL, keyEnv = strings.TrimRight(orVariable(m.BaseURL, "AZURE_OPENAI_ENDPOINT"), "/"), "AZURE_OPENAI_API_KEY"
		m.API = cmp.Or(m.API, OpenAIResponses)
	}
	m.API = cmp.Or(m.API, OpenAIChat)
	if m.APIKeyCommand == "" {
		m.APIKeyEnv = cmp.Or(m.APIKeyEnv, firstSet(keyEnv))
	}
	return id
}

func vertexAddress(region string) string {
	switch region {
	case "global":
		return "https://aiplatform.googleapis.com"
	case "us", "eu":
		return "https://aiplatform." + region + ".rep.googleapis.com"
	}
	return "https://" + region + "-aiplatform.googleapis.com"
}

func (m Model) validateCloud(path string) error {
	switch {
	case m.Provider == "" && m.Region+m.Project != "":
		return wrong(path, "has a region or a project, which needs `provider: bedrock` or `provider: vertex`")
	case m.Provider == "":
		return nil
	case !validRegion.MatchString(m.Region):
		return wrong(path+".region", "is %q; write it as the cloud does, such as us-east-1 or europe-west1", m.Region)
	case !validProject.MatchString(m.Project):
		return wrong(path+".project", "is %q; write the project's id, not its name", m.Project)
	}
	return oneOf(path+".provider", m.Provider, Bedrock, Vertex, Azure)
}
