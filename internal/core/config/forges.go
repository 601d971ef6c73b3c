package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
)

// Forge is an account on Gitea, GitHub or GitLab, and the repositories on which it takes issues and opens pull requests.
type Forge struct {
	Kind string `yaml:"kind"`
	// URL is the forge's web address, not its API's.
	URL      string `yaml:"url"`
	TokenEnv string `yaml:"token_env"`
	// AppID and AppKeyEnv sign in as a GitHub App instead. The variable holds its private key.
	AppID            int64  `yaml:"app_id"`
	AppKeyEnv        string `yaml:"app_key_env"`
	WebhookSecretEnv string `yaml:"webhook_secret_env"`

	Repositories []string `yaml:"repositories"`
	// Allow lists who may start and steer work. Empty means those with write access.
	Allow []string `yaml:"allow"`
	// Approvers lists who may decide on a held call. Empty means those who may start work.
	Approvers []string      `yaml:"approvers"`
	Label     string        `yaml:"label"`
	Poll      time.Duration `yaml:"poll"`

	Tenant   string `yaml:"tenant"`
	Pipeline string `yaml:"pipeline"`
	Pool     string `yaml:"pool"`
	Budget   Budget `yaml:"budget"`
	// ConsoleURL is where people open the console, for links to tasks.
	ConsoleURL string `yaml:"console_url"`
}

// Budget is what the tasks of one repository may spend in a calendar month.
type Budget struct {
	CostUSD float64 `yaml:"cost_usd"`
	// Tokens also holds models that have no known price.
	Tokens int64 `yaml:"tokens"`
}

// defaultBudget is ten tasks that reach the default limits.
var defaultBudget = Budget{CostUSD: 10 * defaultLimits.CostUSD, Tokens: 10 * defaultLimits.Tokens}

var (
	publicForges   = map[string]string{"github": "https://github.com", "gitlab": "https://gitlab.com"}
	repositoryPath = regexp.MustCompile(`^\w[\w.-]*(/\.?[\w-][\w.-]*)+$`)
)

// RepositoryURL is where one of the forge's repositories is on the web.
func (f Forge) RepositoryURL(repo string) string { return f.URL + "/" + repo }

// GitURL is where git finds one of the forge's repositories.
func (f Forge) GitURL(repo string) string { return f.RepositoryURL(repo) + ".git" }

// Secret returns the token, or the App's private key.
func (f Forge) Secret() (string, error) {
	name := cmp.Or(f.TokenEnv, f.AppKeyEnv)
	secret := strings.TrimSpace(os.Getenv(name))
	if secret == "" {
		return "", fmt.Errorf("%s is not set: it holds the credential for %s, which gateways and executors need", name, f.URL)
	}
	return secret, nil
}

// Variables names the environment variables that hold the forge's secrets.
func (f Forge) Variables() []string { return []string{f.TokenEnv, f.AppKeyEnv, f.WebhookSecretEnv} }

// fillForges also lets tasks clone and push to each forge's repositories.
func (c *Config) fillForges() {
	for i := range c.Forges {
		f := &c.Forges[i]
		f.URL, f.ConsoleURL = strings.TrimRight(cmp.Or(f.URL, publicForges[f.Kind]), "/"), strings.TrimRight(f.ConsoleURL, "/")
		f.Label, f.Poll, f.Tenant = cmp.Or(f.Label, "pi-harness"), cmp.Or(f.Poll, 30*time.Second), cmp.Or(f.Tenant, "default")
		f.Budget = Budget{cmp.Or(f.Budget.CostUSD, defaultBudget.CostUSD), cmp.Or(f.Budget.Tokens, defaultBudget.Tokens)}
		for _, logins := range [][]string{f.Allow, f.Approvers} {
			for j := range logins {
				logins[j] = strings.TrimPrefix(logins[j], "@")
			}
		}
		for j, repo := range f.Repositories {
			// People paste a repository's address as often as its name.
			f.Repositories[j] = strings.TrimSuffix(strings.Trim(strings.TrimPrefix(repo, f.URL+"/"), "/"), ".git")
			c.Git = append(c.Git, GitRemote{URL: f.GitURL(f.Repositories[j]), Push: true, Tenants: []string{f.Tenant}, Forge: f, Repository: f.Repositories[j]})
		}
	}
}

func (c *Config) validateForges() error {
	var errs []error
	listed := map[string]bool{}
	for i, f := range c.Forges {
		path := fmt.Sprintf("forges[%d]", i)
		errs = append(errs, oneOf(path+".kind", f.Kind, "gitea", "github", "gitlab"), required(path+".url", f.URL), checkURL(path+".url", f.URL),
			f.checkCredential(path), checkVariable(path+".webhook_secret_env", f.WebhookSecretEnv))
		if address, err := url.Parse(f.URL); err == nil && address.User != nil {
			errs = append(errs, wrong(path+".url", "holds credentials: remove them, and use token_env"))
		}
		errs = append(errs, checkOptionalURL(path+".console_url", f.ConsoleURL))
		if f.Poll < time.Second {
			errs = append(errs, wrong(path+".poll", "must be at least 1s"))
		}
		if len(f.Repositories) == 0 {
			errs = append(errs, wrong(path+".repositories", "must list at least one, such as team/service"))
		}
		for _, repo := range f.Repositories {
			address := strings.ToLower(f.RepositoryURL(repo))
			switch {
			case !repositoryPath.MatchString(repo) || f.Kind != "gitlab" && strings.Count(repo, "/") > 1:
				errs = append(errs, wrong(path+".repositories", "has %.100q, which is not a name such as team/service", repo))
			case listed[address]:
				errs = append(errs, wrong(path+".repositories", "has %s, which is already listed", repo))
			}
			listed[address] = true
		}
	}
	return cmp.Or(errs...)
}

func (f Forge) checkCredential(path string) error {
	isApp := f.AppID != 0 || f.AppKeyEnv != ""
	switch {
	case !isApp:
		return cmp.Or(required(path+".token_env", f.TokenEnv), checkVariable(path+".token_env", f.TokenEnv))
	case f.Kind != "github":
		return wrong(path, "has app_id or app_key_env, which are for GitHub: use token_env")
	case f.TokenEnv != "" || f.AppID == 0 || f.AppKeyEnv == "":
		return wrong(path, "needs either token_env, or both app_id and app_key_env")
	}
	return checkVariable(path+".app_key_env", f.AppKeyEnv)
}
