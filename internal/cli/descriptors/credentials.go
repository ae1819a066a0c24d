package descriptors

import (
	"context"
	"fmt"

	"cloud.google.com/go/auth/credentials"
	"google.golang.org/api/option"
)

// scope allows reading points and deleting descriptors, which a writer's scope does not.
const scope = "https://www.googleapis.com/auth/monitoring"

// DefaultCredentials finds Application Default Credentials, and proves them by fetching a token.
func DefaultCredentials(ctx context.Context) (option.ClientOption, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	creds, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{scope}, UseSelfSignedJWT: true})
	if err == nil {
		_, err = creds.Token(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf(`no usable Google credentials: %w
To reach Google Cloud, run "gcloud auth application-default login", or set
GOOGLE_APPLICATION_CREDENTIALS. To reach an emulator at --endpoint, add --insecure`, err)
	}
	return option.WithAuthCredentials(creds), nil
}
