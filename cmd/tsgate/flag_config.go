package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tsgate/tsgate/internal/cli/config"
)

// addConfig adds --config to the root. Each command then takes its flags from the
// environment and that file, before its arguments are checked.
func addConfig(root *cobra.Command) {
	path := root.PersistentFlags().String(config.Flag, "", "read flags and transforms from this YAML `FILE`; each key is a flag's name or \"transforms\"")
	for _, cmd := range leavesOf(root) {
		checkArgs := cmd.Args
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := configure(cmd, path); err != nil || checkArgs == nil {
				return err
			}
			return checkArgs(cmd, args)
		}
	}
}

// A configError is a fault in the file. It is printed with no pointer to the command's help.
type configError struct{ error }

type configKey struct{}

func configure(cmd *cobra.Command, path *string) error {
	if err := config.FromEnvironment(cmd.Flags()); err != nil {
		return err
	}
	file := new(config.File)
	if cmd.Flags().Changed(config.Flag) {
		var err error
		if file, err = config.Load(*path, everyFlag); err == nil {
			err = file.Apply(cmd.Flags())
		}
		if err != nil {
			return configError{err}
		}
	}
	cmd.SetContext(context.WithValue(cmd.Context(), configKey{}, file))
	return nil
}

// configOf returns the file of a running command's --config. It is never nil.
func configOf(cmd *cobra.Command) *config.File {
	return cmd.Context().Value(configKey{}).(*config.File)
}

// readStanding gives flags that the running command lacks their values from the environment
// and the file of --config.
func readStanding(cmd *cobra.Command, flags *pflag.FlagSet) error {
	if err := config.FromEnvironment(flags); err != nil {
		return err
	}
	return configOf(cmd).Apply(flags)
}

// refuseInDryRun stops a deletion whose user believes that nothing will be changed.
func refuseInDryRun(cmd *cobra.Command) error {
	var flags pflag.FlagSet
	dryRun := flags.Bool("dry-run", false, "")
	if err := readStanding(cmd, &flags); err != nil || !*dryRun {
		return err
	}
	return errors.New("nothing was deleted, because dry-run is on in the environment or in --config; set TSGATE_DRY_RUN=false to delete")
}

func everyFlag() (flags []*pflag.FlagSet) {
	for _, cmd := range leavesOf(newRootCommand()) {
		flags = append(flags, cmd.Flags())
	}
	return flags
}

// leavesOf returns the commands under cmd that have none under them.
func leavesOf(cmd *cobra.Command) (leaves []*cobra.Command) {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	for _, sub := range cmd.Commands() {
		leaves = append(leaves, leavesOf(sub)...)
	}
	return leaves
}
