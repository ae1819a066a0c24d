package send

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"cloud.google.com/go/auth/credentials"
	"google.golang.org/api/option"
)

const (
	writeScope   = "https://www.googleapis.com/auth/monitoring.write"
	tokenTimeout = 15 * time.Second
)

// DefaultCredentials finds Application Default Credentials and proves them by
// fetching a token. Google's client would only fail each call, once every point had
// been taken in. If offline is set, a failure of the network is ignored.
func DefaultCredentials(ctx context.Context, offline bool) (option.ClientOption, error) {
	creds, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{writeScope}, UseSelfSignedJWT: true})
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
		defer cancel()
		_, err = creds.Token(ctx)
		if _, network := errors.AsType[net.Error](err); err == nil || network && offline {
			return option.WithAuthCredentials(creds), nil
		}
	}
	return nil, fmt.Errorf(`no usable Google credentials: %w
To write to Google Cloud, run "gcloud auth application-default login", or set
GOOGLE_APPLICATION_CREDENTIALS to a service account's key file.
To try the payload with no account, add --dry-run`, err)
}
