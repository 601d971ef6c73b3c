package config

import (
	"cmp"
	"slices"
)

// The kinds of notification.
const (
	TaskSucceeded = "task_succeeded"
	TaskFailed    = "task_failed"
	TaskCancelled = "task_cancelled"
	NeedsApproval = "needs_approval"
)

// Notify is a webhook that hears when a task ends or needs a person.
type Notify struct {
	// Webhook is its address. WebhookEnv names a variable that holds it instead, since Slack's addresses are secrets.
	Webhook    string `yaml:"webhook"`
	WebhookEnv string `yaml:"webhook_env"`
	SecretEnv  string `yaml:"secret_env"`
	// Format is "json" or "slack". Empty means json.
	Format string `yaml:"format"`
	// On and Tenants limit it to these kinds and tenants. Empty means all.
	On      []string `yaml:"on"`
	Tenants []string `yaml:"tenants"`
	// ConsoleURL is where people open the console, for a link to the task.
	ConsoleURL string `yaml:"console_url"`
}

// Wants reports whether a tenant's notification of this kind goes to the webhook. An empty kind is no notification.
func (n Notify) Wants(tenant, kind string) bool {
	return kind != "" && (len(n.On) == 0 || slices.Contains(n.On, kind)) && (len(n.Tenants) == 0 || slices.Contains(n.Tenants, tenant))
}

func (c *Config) validateNotify() error {
	var errs []error
	for _, name := range names(c.Notify) {
		n, path := c.Notify[name], "notify."+name
		errs = append(errs, checkName(path, name), oneOf(path+".format", cmp.Or(n.Format, "json"), "json", "slack"),
			checkVariable(path+".webhook_env", n.WebhookEnv), checkVariable(path+".secret_env", n.SecretEnv))
		if (n.Webhook == "") == (n.WebhookEnv == "") {
			errs = append(errs, wrong(path, "needs either webhook or webhook_env"))
		}
		errs = append(errs, checkOptionalURL(path+".webhook", n.Webhook), checkOptionalURL(path+".console_url", n.ConsoleURL))
		for _, kind := range n.On {
			errs = append(errs, oneOf(path+".on", kind, TaskSucceeded, TaskFailed, TaskCancelled, NeedsApproval))
		}
	}
	return cmp.Or(errs...)
}
