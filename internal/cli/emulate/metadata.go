package emulate

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"time"
)

// DefaultProject is the project that the metadata stand-in gives, unless it is told another.
const DefaultProject = "tsgate-test"

// serveMetadata starts a stand-in for Google's metadata server on a free loopback port.
// It returns the variables that lead Google's libraries to it.
func serveMetadata(project string) (env []string, stop func(), err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	server := &http.Server{Handler: metadataRoutes(cmp.Or(project, DefaultProject)), ReadTimeout: time.Minute}
	go func() { _ = server.Serve(l) }() // only stop ends it
	// Python's library probes GCE_METADATA_IP before it uses GCE_METADATA_HOST.
	env = []string{"GCE_METADATA_HOST=" + l.Addr().String(), "GCE_METADATA_IP=" + l.Addr().String()}
	// Node's library would probe first, and give up after 3 s on a busy machine.
	env = append(env, "METADATA_SERVER_DETECTION=assume-present")
	return env, func() { _ = server.Close() }, nil
}

// metadataRoutes answer what Application Default Credentials ask for. The token is good
// for nothing. The routes that describe a machine are not found, so that resource
// detectors do not report one.
func metadataRoutes(project string) http.Handler {
	const (
		root    = "/computeMetadata/v1/"
		account = root + "instance/service-accounts/{account}/"
		// The account has only its alias. A library that is given an address may look it up at Google.
		email = "default"
	)
	mux := http.NewServeMux()
	answer := func(path, contentType, body string) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			fmt.Fprint(w, body)
		})
	}
	// Go and Python probe the first path, and Node.js the second.
	answer("/{$}", "text/plain", "computeMetadata/\n")
	answer(root+"instance", "text/plain", "service-accounts/\n")
	answer(root+"project/project-id", "text/plain", project)
	answer(account+"{$}", "application/json", `{"email":"`+email+`","scopes":["https://www.googleapis.com/auth/cloud-platform"]}`)
	answer(account+"email", "text/plain", email)
	answer(account+"token", "application/json", `{"access_token":"tsgate-emulator","expires_in":3599,"token_type":"Bearer"}`)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Metadata-Flavor", "Google")
		mux.ServeHTTP(w, r)
	})
}
