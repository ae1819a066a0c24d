// Command conformance compares Cloud Monitoring with the lenient emulator, rule by rule.
// It writes to a real project, so it says what it will do and asks first.
//
// It exits 0 if nothing differs, 1 if something does, and 2 if it could not finish.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tsgate/tsgate/interop/internal/conformance"
)

func main() {
	differs, err := run(os.Args[1:], os.Stdin, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(2)
	}
	if differs {
		os.Exit(1)
	}
}

func run(args []string, stdin io.Reader, stdout io.Writer) (differs bool, err error) {
	flags := flag.NewFlagSet("conformance", flag.ExitOnError)
	project := flags.String("project", "", "the `ID` of the project to write to")
	endpoint := flags.String("endpoint", "monitoring.googleapis.com:443", "the service's gRPC address, as `HOST:PORT`")
	plaintext := flags.Bool("insecure", false, "use plaintext and no credentials")
	yes := flags.Bool("yes", false, "do not ask before starting")
	settle := flags.Duration("settle", 20*time.Second, "how long the service may take to create a descriptor")
	_ = flags.Parse(args) // it exits on an error
	if *project == "" || flags.NArg() > 0 {
		return false, errors.New("usage: make conformance PROJECT=ID")
	}
	plan, err := conformance.NewPlan(*project)
	if err != nil {
		return false, err
	}
	plan.Describe(stdout)
	if !*yes {
		fmt.Fprintf(stdout, "Send this to %s? Type yes: ", *endpoint)
		if answer, _ := bufio.NewReader(stdin).ReadString('\n'); strings.TrimSpace(answer) != "yes" {
			return false, errors.New("not confirmed, so nothing was sent")
		}
	}

	// The first signal ends the probes and starts the clean-up. A second ends the program.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	options := []option.ClientOption{option.WithEndpoint(*endpoint)}
	if *plaintext {
		options = append(options, option.WithoutAuthentication(), option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	}
	// The credentials keep this context, and the clean-up needs them after a signal.
	client, err := monitoring.NewMetricClient(context.WithoutCancel(ctx), options...)
	if err != nil {
		return false, err
	}
	fmt.Fprintf(stdout, "Running. It pauses twice for %s.\n", *settle)
	report, err := plan.Run(ctx, client, *settle)
	if report != nil {
		report.Print(stdout)
		differs = len(report.Differences) > 0
	}
	return differs, errors.Join(err, client.Close())
}
