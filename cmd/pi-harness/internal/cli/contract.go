package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/cli/render"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/tools/contract"
)

func contractCommand(a *app) *cobra.Command {
	return parent("contract", "Write and check the contracts of tools with external effects", contractInitCommand(a), contractCheckCommand(a))
}

func contractInitCommand(a *app) *cobra.Command {
	var configFlag, output string
	command := &cobra.Command{
		Use:   "init TOOL",
		Short: "Write a skeleton contract into the contracts folder beside harness.yaml",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			tool := args[0]
			if !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(tool) {
				return usagef("%q is not a tool's name: use letters, digits, _, . and -", tool)
			}
			if output == "" {
				dir, err := contractsDir(configFlag)
				if err != nil {
					return err
				}
				output = filepath.Join(dir, tool+contract.Suffix)
			}
			if err := createFile(output, contract.Skeleton(tool)); err != nil {
				return err
			}
			return a.answer(map[string]string{"path": output}, func() {
				a.out.Printf("Wrote %s. Fill it in, then run `pi-harness contract check`.\n", output)
			})
		},
	}
	addConfigFlag(command.Flags(), &configFlag)
	command.Flags().StringVarP(&output, "output", "o", "", "write to this `FILE` instead")
	return command
}

func contractCheckCommand(a *app) *cobra.Command {
	var configFlag string
	command := &cobra.Command{
		Use:   "check [FILE]...",
		Short: "Check contracts: the files named, or all in the contracts folder",
		RunE: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				dir, err := contractsDir(configFlag)
				if err != nil {
					return err
				}
				paths, _ = filepath.Glob(filepath.Join(dir, "*.y*ml"))
				if len(paths) == 0 {
					return usagef("%s holds no contract: write one with `pi-harness contract init TOOL`, or name a file", dir)
				}
			}
			var faults error
			for _, path := range paths {
				err := contract.Check(path)
				a.out.Printf("%s %s\n", render.Mark(err == nil), path)
				faults = errors.Join(faults, err)
			}
			if faults != nil {
				return exitWith(exitUsage, faults)
			}
			return a.answer(map[string][]string{"valid": paths}, func() {})
		},
	}
	addConfigFlag(command.Flags(), &configFlag)
	return command
}

func contractsDir(configFlag string) (string, error) {
	if configFlag != "" {
		return filepath.Join(filepath.Dir(configFlag), "contracts"), nil
	}
	home, err := local.FindHome()
	if err == nil {
		err = home.Create()
	}
	if err != nil {
		return "", fmt.Errorf("find the contracts folder: %w", err)
	}
	return home.Path("contracts"), nil
}
