// Package child runs the command that follows -- on a command line, and forwards
// signals to it.
package child

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// Run starts cmd, passes on the signals that would have ended this process, and
// waits. The error is an [*exec.ExitError] if the command ran and failed.
func Run(cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	// A terminal sends Ctrl-C to the child too, and many programs take a second one
	// as an order to exit without flushing.
	stdin, ok := cmd.Stdin.(*os.File)
	typed := ok && term.IsTerminal(int(stdin.Fd()))
	for {
		select {
		case err := <-ended:
			return err
		case sig := <-signals:
			if !typed || sig != os.Interrupt {
				_ = cmd.Process.Signal(sig) // it may just have ended
			}
		}
	}
}
