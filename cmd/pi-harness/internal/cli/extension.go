package cli

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
	"github.com/piharness/pi-harness/internal/core/config"
)

func addExtensionFlag(flags *pflag.FlagSet, dirs *[]string) {
	flags.StringArrayVar(dirs, "extension", nil, "the `DIR` of an extension to load beside the data folder's; repeatable")
}

// extensionsFor lists the extensions named on the command line and the repository's that are trusted.
func extensionsFor(home local.Home, repo string, named []string) (dirs []string, err error) {
	for _, dir := range named {
		dir, err = filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, dir)
	}
	return append(dirs, home.Trusted(repo)...), nil
}

// configRequestFor is the configuration that a new task on repo asks of the local server.
func (a *app) configRequestFor(repo string, o *runOptions) (wanted local.ConfigRequest, err error) {
	wanted = local.ConfigRequest{ConfigFlag: o.config, Extensions: o.extensions}
	if remoteAddress() != "" {
		return wanted, nil
	}
	home, err := local.FindHome()
	if err != nil {
		return wanted, err
	}
	if untrusted := home.Untrusted(repo); repo != "" && len(untrusted) > 0 {
		a.notes.Printf("%s %s\n", terminal.Yellow.Of("New or changed in .pi-harness/extensions, and not run until `pi-harness extension trust NAME`:"), render.Some(untrusted))
	}
	wanted.Extensions, err = extensionsFor(home, repo, o.extensions)
	return wanted, err
}

func extensionCommand(a *app) *cobra.Command {
	var repoFlag string
	inRepository := func(command *cobra.Command, action func(ctx context.Context, home local.Home, repo string, args []string) error) *cobra.Command {
		command.Flags().StringVar(&repoFlag, "repo", "", "the repository's `DIR` (default: the current one)")
		command.RunE = func(command *cobra.Command, args []string) error {
			home, err := local.FindHome()
			if err != nil {
				return err
			}
			repo, err := repositoryRoot(command.Context(), repoFlag)
			if err == nil {
				err = action(command.Context(), home, repo, args)
			}
			if err != nil {
				return exitWith(exitUsage, err)
			}
			return nil
		}
		return command
	}
	return parent("extension", "List extensions, and trust a repository's",
		inRepository(&cobra.Command{Use: "list", Short: "List the extensions that tasks of this repository get, and those that they do not", Args: cobra.NoArgs},
			func(_ context.Context, home local.Home, repo string, _ []string) error {
				active, untrusted := config.FindExtensions(string(home), home.Trusted(repo)), home.Untrusted(repo)
				return a.answer(map[string][]string{"active": append([]string{}, active...), "untrusted": append([]string{}, untrusted...)}, func() {
					for _, dir := range active {
						a.out.Printf("%s %s %s\n", render.Mark(true), filepath.Base(dir), terminal.Dim.Of(dir))
					}
					for _, name := range untrusted {
						a.out.Printf("%s %s %s\n", render.Mark(false), name, terminal.Dim.Of("in the repository: new or changed, and not trusted"))
					}
					if len(active)+len(untrusted) == 0 {
						a.out.Printf("There are none. Each is a folder in %s.\n", home.Path("extensions"))
					}
				})
			}),
		inRepository(&cobra.Command{
			Use: "trust NAME", Short: "Let .pi-harness/extensions/NAME run, as it is now", Args: cobra.ExactArgs(1),
			Long: "Copy .pi-harness/extensions/NAME to the data folder, and run that copy for this repository's tasks.\n" +
				"Read it first: its hooks and MCP servers run as you, outside the sandbox, and it can name your variables.",
		}, func(_ context.Context, home local.Home, repo string, args []string) error {
			trusted, err := home.Trust(repo, args[0])
			if err != nil {
				return err
			}
			return a.answer(map[string]string{"trusted": trusted.Dir}, func() { a.showExtension(trusted) })
		}),
		inRepository(&cobra.Command{Use: "revoke NAME", Short: "Stop running a repository's extension", Args: cobra.ExactArgs(1)},
			func(ctx context.Context, home local.Home, repo string, args []string) error {
				if err := home.Untrust(repo, args[0]); err != nil {
					return err
				}
				if err := home.UnloadRemoved(ctx); err != nil {
					return err
				}
				return a.answer(map[string]string{"revoked": args[0]}, func() { a.out.Printf("%s is no longer trusted.\n", args[0]) })
			}),
	)
}

func (a *app) showExtension(e *config.Config) {
	render.Field(a.out, "Trusted", e.Dir)
	for _, name := range slices.Sorted(maps.Keys(e.Tools)) {
		tool := e.Tools[name]
		render.Field(a.out, "Tool", name+": "+tool.Command+granted("variables", tool.Env)+granted("hosts", tool.Network))
	}
	for _, name := range slices.Sorted(maps.Keys(e.MCP)) {
		server := e.MCP[name]
		render.Field(a.out, "MCP", name+": "+strings.Join(server.Command, " ")+server.URL+
			granted("variables", slices.Sorted(maps.Keys(server.Env)))+granted("headers", slices.Sorted(maps.Keys(server.Headers))))
	}
	for _, hook := range e.Hooks {
		render.Field(a.out, "Hook", strings.Join([]string{hook.On, hook.Command}, ": "))
	}
}

func granted(kind string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " (" + kind + ": " + strings.Join(names, ", ") + ")"
}
