package connect

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/compute/metadata"
)

// detectWait is ample for reading a file of credentials. A search that takes longer is
// waiting for the metadata server.
const detectWait = 250 * time.Millisecond

// Patient returns Application Default Credentials at once, whether or not there are any
// yet. If there is no file of them now, each request for a token looks again.
func Patient(scope Scope) *auth.Credentials {
	file := make(chan *auth.Credentials, 1)
	go func() { file <- fromFile(scope) }()
	select {
	case creds := <-file:
		if creds != nil {
			return creds
		}
	case <-time.After(detectWait):
	}
	return auth.NewCredentials(&auth.CredentialsOptions{
		TokenProvider:     auth.NewCachedTokenProvider(lateCredentials(scope), nil),
		ProjectIDProvider: auth.CredentialsPropertyFunc(lateCredentials(scope).project),
		UniverseDomainProvider: auth.CredentialsPropertyFunc(func(context.Context) (string, error) {
			return os.Getenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN"), nil
		}),
	})
}

func fromFile(scope Scope) *auth.Credentials {
	if creds, err := detect(scope); err == nil && len(creds.JSON()) > 0 {
		return creds
	}
	return nil
}

// lateCredentials ask the metadata server themselves. Google's library remembers for good
// that the server did not answer, and on Kubernetes it may start after the relay.
type lateCredentials Scope

// file returns nil and no error if the metadata server is the one to ask.
func (l lateCredentials) file(ctx context.Context) (*auth.Credentials, error) {
	creds, err := detect(Scope(l))
	switch {
	case err == nil && len(creds.JSON()) > 0:
		return creds, nil
	case err == nil, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") == "" && metadata.OnGCEWithContext(ctx):
		return nil, nil
	}
	return nil, err
}

func (l lateCredentials) Token(ctx context.Context) (*auth.Token, error) {
	switch creds, err := l.file(ctx); {
	case err != nil:
		return nil, err
	case creds != nil:
		return creds.Token(ctx)
	}
	text, err := metadata.GetWithContext(ctx, "instance/service-accounts/default/token?scopes="+url.QueryEscape(string(l)))
	if err != nil {
		return nil, err
	}
	var token struct {
		Value   string `json:"access_token"`
		Type    string `json:"token_type"`
		Seconds int64  `json:"expires_in"`
	}
	if json.Unmarshal([]byte(text), &token) != nil || token.Value == "" {
		return nil, errors.New("the metadata server's answer is not a token")
	}
	return &auth.Token{Value: token.Value, Type: token.Type, Expiry: time.Now().Add(time.Duration(token.Seconds) * time.Second)}, nil
}

func (l lateCredentials) project(ctx context.Context) (string, error) {
	switch creds, err := l.file(ctx); {
	case err != nil:
		return "", err
	case creds != nil:
		return creds.ProjectID(ctx)
	}
	return attribute(ctx, "project/project-id")
}

// Project returns the project of the credentials, as Google's exporters find it. It is
// empty if they have none, as a user's login has none. After an error, a later call may succeed.
func Project(ctx context.Context, creds *auth.Credentials) (string, error) {
	if project := os.Getenv("GOOGLE_CLOUD_PROJECT"); project != "" {
		return project, nil
	}
	return creds.ProjectID(ctx)
}

// Location returns the location of the Kubernetes cluster, or else the machine's region. It
// is empty if there is no metadata server. After an error, a later call may succeed.
func Location(ctx context.Context) (string, error) {
	if !metadata.OnGCEWithContext(ctx) {
		return "", ctx.Err()
	}
	if cluster, err := attribute(ctx, "instance/attributes/cluster-location"); cluster != "" || err != nil {
		return cluster, err
	}
	// The answer is like projects/123/zones/us-central1-a.
	zone, err := attribute(ctx, "instance/zone")
	if last := strings.LastIndexByte(path.Base(zone), '-'); last > 0 {
		return path.Base(zone)[:last], nil
	}
	return "", err
}

// attribute returns "" for one that the metadata server does not have.
func attribute(ctx context.Context, name string) (string, error) {
	value, err := metadata.GetWithContext(ctx, name)
	if _, absent := errors.AsType[metadata.NotDefinedError](err); absent {
		return "", nil
	}
	return strings.TrimSpace(value), err
}
