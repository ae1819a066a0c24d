package serve

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"time"

	"cloud.google.com/go/auth"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/connect"
)

const tokenTimeout = 15 * time.Second

// openDestination sets where the points go. It returns nil for the credentials if none are
// needed. Nothing that is wrong with them stops the relay, which keeps the points and shows the cause.
func (o *Options) openDestination() (creds *auth.Credentials, closeIt func(), err error) {
	if o.DryRun {
		closeIt, err = o.openDryRun()
		return nil, closeIt, err
	}
	if !o.Target.Insecure {
		creds = connect.Patient(connect.Write)
	}
	o.Relay.Destination, o.Relay.Client = cmp.Or(o.Target.Endpoint, "monitoring.googleapis.com"), o.Target.Options(creds)
	return creds, func() {}, nil
}

// checkCredentials says what to do if they give no token, without waiting for the first point.
func (o *Options) checkCredentials(ctx context.Context, creds *auth.Credentials) {
	asking, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	if _, err := creds.Token(asking); err != nil && ctx.Err() == nil {
		o.log().Error("tsgate: no usable Google credentials yet; points wait until there are",
			slog.String("error", err.Error()), slog.String("fix", o.Target.Advice(connect.Write)))
	}
}

// openDryRun uses a spool that lasts for the run. Points that only the emulator got must
// not leave a real spool, and a real relay must not find a dry run's.
func (o *Options) openDryRun() (closeIt func(), err error) {
	cfg := &o.Relay
	// Nothing reads the emulator's points back, so it needs little more than its rules.
	rules := cfg.Writer.Validate
	rules.HistorySize = cfg.Memory >> 12
	service, err := emulator.New(emulator.Config{Validate: rules, Faults: o.Faults, RetainPoints: 1})
	if err != nil {
		return nil, err
	}
	cfg.Client, cfg.Destination = service.ClientOptions(), "the emulator (dry run)"
	if o.NoSpool {
		return func() { _ = service.Close() }, nil // it fails only on a recording
	}
	if o.Spool != "" {
		o.log().Warn("tsgate: a dry run leaves --spool as it is, and uses a temporary one", slog.String("spool", o.Spool))
	}
	if o.Spool, err = os.MkdirTemp("", "tsgate-spool-"); err != nil {
		_ = service.Close()
		return nil, err
	}
	return func() {
		_ = service.Close()
		_ = os.RemoveAll(o.Spool)
	}, nil
}
