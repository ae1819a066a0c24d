package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tsgate/tsgate/emulator"
)

// writeScope also allows the three descriptor calls that the relay passes on.
const writeScope = "https://www.googleapis.com/auth/monitoring.write"

const metadataTimeout = 10 * time.Second

const spoolAdvice = "Each relay needs a writable folder of its own: give one with --spool, or run with --no-spool"

// openDestination sets where the points go, and where they wait.
func (o *Options) openDestination(ctx context.Context) (closeIt func(), err error) {
	if o.DryRun {
		return o.openDryRun()
	}
	cfg := &o.Relay
	if cfg.Writer.SpoolDir = o.Spool; o.Spool == "" && !o.NoSpool {
		if cfg.Writer.SpoolDir, err = defaultSpool(o.Insecure); err != nil {
			return nil, fmt.Errorf("there is no folder for the spool: %w\n%s", err, spoolAdvice)
		}
	}
	cfg.Destination = cmp.Or(o.Endpoint, "monitoring.googleapis.com")
	if o.Endpoint != "" {
		cfg.Client = append(cfg.Client, option.WithEndpoint(o.Endpoint))
	}
	if o.Insecure {
		plaintext := option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials()))
		cfg.Client = append(cfg.Client, plaintext, option.WithoutAuthentication())
		return func() {}, nil
	}

	found, err := findCredentials(ctx)
	if err != nil {
		return nil, fmt.Errorf(`no usable Google credentials: %w
Attach a service account to this machine or workload, set GOOGLE_APPLICATION_CREDENTIALS
to a key file, or run "gcloud auth application-default login".
To try the relay with no account, add --dry-run`, err)
	}
	cfg.Client = append(cfg.Client, option.WithAuthCredentials(found))
	return func() {}, nil
}

// findCredentials fails only if there are no credentials. A token server that is down or
// refuses them must not stop the relay, which keeps the points and shows the cause.
func findCredentials(ctx context.Context) (*auth.Credentials, error) {
	found, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{writeScope}, UseSelfSignedJWT: true})
	if err != nil || len(found.JSON()) > 0 {
		return found, err
	}
	// With no file, only the metadata server can say whether the machine has an account.
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	_, err = found.Token(ctx)
	if answer, ok := errors.AsType[*metadata.Error](err); ctx.Err() != nil || ok && answer.Code >= http.StatusTooManyRequests {
		return found, nil
	}
	return found, err
}

// defaultSpool returns a folder in the user's state folder. A relay to a test server has
// its own, so that neither kind of relay is sent the other's points.
func defaultSpool(toTestServer bool) (string, error) {
	state, err := stateFolder()
	if toTestServer {
		return filepath.Join(state, "tsgate", "spool-insecure"), err
	}
	return filepath.Join(state, "tsgate", "spool"), err
}

func stateFolder() (string, error) {
	if folder := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(folder) {
		return folder, nil
	}
	if runtime.GOOS == "windows" {
		return os.UserCacheDir() // %LocalAppData%
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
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
		cfg.Writer.Logger.Warn("tsgate: a dry run leaves --spool as it is, and uses a temporary one", slog.String("spool", o.Spool))
	}
	if cfg.Writer.SpoolDir, err = os.MkdirTemp("", "tsgate-spool-"); err != nil {
		_ = service.Close()
		return nil, err
	}
	return func() {
		_ = service.Close()
		_ = os.RemoveAll(cfg.Writer.SpoolDir)
	}, nil
}
