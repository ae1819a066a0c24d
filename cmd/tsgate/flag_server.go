package main

import (
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/emulator"
)

// commandAfterDashes is the Args of a server that may run a command.
func commandAfterDashes(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return usageErrorf("put -- before the command: %s -- %s", cmd.CommandPath(), strings.Join(args, " "))
	}
	if len(args) == 0 && cmd.ArgsLenAtDash() == 0 {
		return usageErrorf("no command follows --") // an empty variable must not hang a job
	}
	return nil
}

// useFreePorts replaces the addresses that were not given, so that jobs can run side by side.
func useFreePorts(cmd *cobra.Command, grpc, http *string) {
	for flag, addr := range map[string]*string{"grpc": grpc, "http": http} {
		if !cmd.Flags().Changed(flag) {
			*addr = "127.0.0.1:0"
		}
	}
}

func parseFaults(specs []string) (faults []emulator.Fault, err error) {
	for _, spec := range specs {
		fault, err := emulator.ParseFault(spec)
		if err != nil {
			return nil, usageError{err}
		}
		faults = append(faults, fault)
	}
	return faults, nil
}

// checkEndpoint checks --endpoint and --insecure.
func checkEndpoint(endpoint string, insecure bool) error {
	switch _, port, err := net.SplitHostPort(endpoint); {
	case endpoint != "" && (err != nil || port == "" || strings.Contains(endpoint, "/")):
		return usageErrorf("--endpoint %q is not HOST:PORT, such as 127.0.0.1:8686", endpoint)
	case insecure && endpoint == "":
		return usageErrorf("--insecure needs --endpoint")
	}
	return nil
}
