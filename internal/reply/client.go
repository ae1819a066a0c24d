package reply

import (
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

const tokenFailed = "transport: per-RPC creds failed"

// networkPhrases are how clients, in lower case, report a call that got no reply.
var networkPhrases = []string{
	"connection reset", "connection refused", "connection closed", "connection error", "connection timed out",
	"connection lost", "connection abort", "connection is closing", "connection is draining", "transport is closing",
	"broken pipe", "closed network connection", "socket closed", "forcibly closed", "econnreset",
	"i/o timeout", "handshake timeout", "client.timeout", "deadline exceeded",
	"dial tcp", "no such host", "network is unreachable", "no route to host", "server misbehaving",
	"rst_stream", "goaway", "http2 exception", "http/2 error code", "stream error: stream id", "unexpected eof", ": eof",
}

const longestNetworkPhrase = len("closed network connection")

var networkSet = newSignatureSet([]signature{marks(rule.ServiceTransient, networkPhrases...)})

func brokenConnection(message string) bool {
	_, found := networkSet.First(message)
	return found || message == "EOF"
}

var (
	// tokenStatus finds the HTTP status with which a token endpoint answered.
	tokenStatus = regexp.MustCompile(`(?:cannot fetch token:|(?:credentials|impersonate): status code|compute: Received) (\d{3})\b`)
	// tokenRefusal matches the OAuth error codes that blame the credentials, a bad key, and a
	// metadata server that has no service account.
	tokenRefusal = regexp.MustCompile(`\b(?:invalid_(?:grant|client|request|scope|target|rapt)|unauthorized_client|access_denied|` +
		`unsupported_grant_type|disabled_client|deleted_client|admin_policy_enforced)\b|GCE metadata .* not defined|private key`)
	// proxyStatus finds the HTTP status with which something other than a gRPC server answered.
	proxyStatus = regexp.MustCompile(`unexpected HTTP status code received from server: (\d{3})\b`)
)

// classifyClient classifies what a client says when it got no reply from the service.
func classifyClient(code codes.Code, message string) (rule.ID, bool) {
	if failedToGetToken(code, message) {
		return classifyToken(message), true
	}
	if code == codes.Unknown || code == codes.Canceled {
		// gRPC reports a proxy's 500 or 408 as UNKNOWN.
		if m := proxyStatus.FindStringSubmatch(message); m != nil && transientHTTP(m[1]) {
			return rule.ServiceTransient, true
		}
		if brokenConnection(message) && classify(message) == rule.Unclassified {
			return rule.ServiceTransient, true
		}
	}
	// The OAuth error is in quotes, where the service's words never are.
	if strings.Contains(message, `: "invalid_grant"`) {
		return rule.Unauthenticated, true
	}
	return "", false
}

// failedToGetToken reports whether the call failed before it was sent, for lack of a token.
// gRPC gives every such failure one code and one prefix.
func failedToGetToken(code codes.Code, message string) bool {
	return strings.HasPrefix(message, tokenFailed) || code == codes.Unknown && tokenStatus.MatchString(message)
}

// classifyToken calls a failure to fetch a token transient, unless it is a known refusal.
func classifyToken(message string) rule.ID {
	refused := tokenRefusal.MatchString(message)
	if m := tokenStatus.FindStringSubmatch(message); m != nil {
		refused = !transientHTTP(m[1])
	}
	if refused {
		return rule.Unauthenticated
	}
	return rule.ServiceTransient
}

func transientHTTP(status string) bool { return status[0] == '5' || status == "408" || status == "429" }
