// Package connect gives the commands their way to the service: the address, the
// credentials, and what the credentials and the metadata server know of the project.
package connect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Google is the service's own address.
const Google = "monitoring.googleapis.com:443"

const tokenTimeout = 15 * time.Second

// A Scope is what a token allows.
type Scope string

const (
	// Write allows writing points, and creating and reading descriptors.
	Write Scope = "https://www.googleapis.com/auth/monitoring.write"
	// Manage also allows reading points and deleting descriptors.
	Manage Scope = "https://www.googleapis.com/auth/monitoring"
)

// A Target is the values of --endpoint and --insecure.
type Target struct {
	// Endpoint is HOST:PORT, or empty for Google's.
	Endpoint string
	Insecure bool
}

// Options returns a client's options. With Insecure, creds is not used.
func (t Target) Options(creds *auth.Credentials) (options []option.ClientOption) {
	if t.Endpoint != "" {
		options = append(options, option.WithEndpoint(t.Endpoint))
	}
	if t.Insecure {
		plaintext := option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials()))
		return append(options, plaintext, option.WithoutAuthentication())
	}
	return append(options, option.WithAuthCredentials(creds))
}

// Proven returns a client's options, once Application Default Credentials have given a
// token. Google's client would only fail each call, after every point had been taken in.
// If offline is set, a failure of the network is ignored.
func (t Target) Proven(ctx context.Context, scope Scope, offline bool) ([]option.ClientOption, error) {
	if t.Insecure {
		return t.Options(nil), nil
	}
	creds, err := detect(scope)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
		defer cancel()
		_, err = creds.Token(ctx)
		if _, network := errors.AsType[net.Error](err); err == nil || network && offline {
			return t.Options(creds), nil
		}
	}
	return nil, fmt.Errorf("no usable Google credentials: %w\n%s", err, t.Advice(scope))
}

// Advice says what to do if there are no credentials.
func (t Target) Advice(scope Scope) string {
	advice := `Run "gcloud auth application-default login", set GOOGLE_APPLICATION_CREDENTIALS to a key file, or attach a service account to this workload.`
	if scope == Write {
		advice += " To try it with no account, add --dry-run."
	}
	host, _, _ := net.SplitHostPort(t.Endpoint)
	if addr, _ := netip.ParseAddr(host); addr.IsLoopback() || host == "localhost" {
		return "If " + t.Endpoint + " is an emulator or a relay, add --insecure, which needs no credentials. " + advice
	}
	return advice
}

func detect(scope Scope) (*auth.Credentials, error) {
	return credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{string(scope)}, UseSelfSignedJWT: true})
}
