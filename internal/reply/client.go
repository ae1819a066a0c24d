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

func brokenConnection(message string) bool {
	return message == "EOF" || firstOf(lower(message), networkPhrases) >= 0
}

var (
	// tokenStatus finds the HTTP status with which a token endpoint answered.
	tokenStatus = regexp.MustCompile(`(?:cannot fetch token:|(?:credentials|impersonate): status code|compute: Received) (\d{3})\b`)
	// tokenOutage holds the OAuth error codes that blame the endpoint.
	tokenOutage = regexp.MustCompile(`"(?:temporarily_unavailable|server_error|internal_failure)"`)
)

// classifyClient classifies what a client says when it got no reply.
func classifyClient(code codes.Code, message string) (rule.ID, bool) {
	// gRPC flattens every failure to fetch a token into one code and this text.
	if strings.HasPrefix(message, tokenFailed) || code == codes.Unknown && tokenStatus.MatchString(message) {
		return classifyToken(message), true
	}
	if (code == codes.Unknown || code == codes.Canceled) && brokenConnection(message) && classify(message) == rule.Unclassified {
		return rule.ServiceTransient, true
	}
	// The OAuth error is in quotes, where the service's words never are.
	if strings.Contains(message, `: "invalid_grant"`) {
		return rule.Unauthenticated, true
	}
	return "", false
}

// classifyToken tells a token endpoint that is out of reach from one that refused.
func classifyToken(message string) rule.ID {
	passing := tokenOutage.MatchString(message) || brokenConnection(message) || strings.Contains(message, "context canceled")
	if m := tokenStatus.FindStringSubmatch(message); m != nil {
		passing = m[1][0] == '5' || m[1] == "408" || m[1] == "429"
	}
	if passing {
		return rule.ServiceTransient
	}
	return rule.Unauthenticated
}
