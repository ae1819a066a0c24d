package explain_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/api/googleapi"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

func name(st *status.Status) string { return code.Code(st.Code()).String() }

func httpStatus(st *status.Status) int {
	return map[codes.Code]int{
		codes.InvalidArgument: 400, codes.FailedPrecondition: 400, codes.Unauthenticated: 401, codes.PermissionDenied: 403,
		codes.Aborted: 409, codes.ResourceExhausted: 429, codes.Internal: 500, codes.Unavailable: 503, codes.DeadlineExceeded: 504,
	}[st.Code()]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func jsonString(s string) string { return string(must(json.Marshal(s))) }

func goError(st *status.Status) string {
	err, _ := apierror.FromError(st.Err())
	return err.Error()
}

func restBody(st *status.Status, indent string) string {
	type item struct {
		Message string `json:"message"`
		Reason  string `json:"reason"`
	}
	var body struct {
		Error struct {
			Code    int               `json:"code"`
			Message string            `json:"message"`
			Errors  []item            `json:"errors"`
			Status  string            `json:"status"`
			Details []json.RawMessage `json:"details,omitempty"`
		} `json:"error"`
	}
	e := &body.Error
	e.Code, e.Message, e.Status, e.Errors = httpStatus(st), st.Message(), name(st), []item{{st.Message(), "badRequest"}}
	for _, detail := range st.Proto().GetDetails() {
		e.Details = append(e.Details, must(protojson.Marshal(detail)))
	}
	if indent == "" {
		return string(must(json.Marshal(body)))
	}
	return string(must(json.MarshalIndent(body, "", indent)))
}

func javaTrace(st *status.Status) string {
	cause := "io.grpc.StatusRuntimeException: " + name(st) + ": " + st.Message()
	return fmt.Sprintf("com.google.api.gax.rpc.%sException: %s\n\tat com.example.Till.flush(Till.java:49)\n"+
		"Caused by: %[2]s\n\tat io.grpc.Status.asRuntimeException(Status.java:539)\n\t... 14 more", st.Code(), cause)
}

func pythonError(st *status.Status) string {
	class := strings.NewReplacer("Internal", "InternalServerError", "Unavailable", "ServiceUnavailable").Replace(st.Code().String())
	text := fmt.Sprintf("google.api_core.exceptions.%s: %d %s", class, httpStatus(st), st.Message())
	for _, detail := range st.Proto().GetDetails() {
		var octal strings.Builder
		for _, b := range detail.GetValue() {
			fmt.Fprintf(&octal, `\%03o`, b)
		}
		text += fmt.Sprintf(" [type_url: %q\nvalue: \"%s\"\n]", detail.GetTypeUrl(), &octal)
	}
	return text
}

func pythonRPCError(st *status.Status) string {
	return fmt.Sprintf("grpc._channel._InactiveRpcError: <_InactiveRpcError of RPC that terminated with:\n\tstatus = StatusCode.%s\n\tdetails = \"%s\"\n"+
		"\tdebug_error_string = \"UNKNOWN:Error received from peer {grpc_message:%q, grpc_status:%d}\"\n>", name(st), st.Message(), st.Message(), st.Code())
}

func pythonTrace(st *status.Status) string {
	const frames = "Traceback (most recent call last):\n  File \"till.py\", line 7, in flush\n    client.create_time_series(request)\n"
	return frames + pythonRPCError(st) + "\n\nThe above exception was the direct cause of the following exception:\n\n" + frames + pythonError(st)
}

func nodeTrace(st *status.Status) string {
	details := strings.NewReplacer(`\`, `\\`, "'", `\'`, "\n", `\n`).Replace(st.Message())
	return fmt.Sprintf("Error: %d %s: %s\n    at callErrorFromStatus (/app/call.js:31:19) {\n  code: %[1]d,\n  details: '%[4]s',\n"+
		"  metadata: Metadata { internalRepr: Map(0) {}, options: {} }\n}", st.Code(), name(st), st.Message(), details)
}

// wrappers print a status as clients and loggers do.
var wrappers = map[string]struct {
	print            func(*status.Status) string
	noCode, noCounts bool
}{
	"bare": {print: (*status.Status).Message, noCode: true, noCounts: true},
	"go":   {print: func(st *status.Status) string { return "2026/05/11 12:00:00 can't export: " + goError(st) }},
	"zap console": {print: func(st *status.Status) string {
		return "2026-05-11T12:00:00Z\terror\tExporting failed.\t{\"error\": " + jsonString(goError(st)) + `, "dropped_items": 7}`
	}},
	"logfmt": {print: func(st *status.Status) string {
		return `level=error msg="send batch" err=` + strconv.Quote(goError(st)) + " size=200"
	}},
	"nested json": {print: func(st *status.Status) string {
		inner := `{"error":` + jsonString(goError(st)) + `,"errorVerbose":` + jsonString(goError(st)+"\nmain.flush\n\tmain.go:7") + "}\n"
		return `{"log":` + jsonString(inner) + `,"stream":"stderr"}`
	}},
	"csv": {print: func(st *status.Status) string {
		return `ERROR,"` + strings.ReplaceAll(st.Err().Error(), `"`, `""`) + `",till`
	}, noCounts: true},
	"googleapi": {print: func(st *status.Status) string {
		return googleapi.CheckResponse(&http.Response{StatusCode: httpStatus(st), Body: io.NopCloser(strings.NewReader(restBody(st, "")))}).Error()
	}, noCode: true},
	"rest":           {print: func(st *status.Status) string { return restBody(st, "") }},
	"rest, pretty":   {print: func(st *status.Status) string { return restBody(st, "  ") }},
	"rest in json":   {print: func(st *status.Status) string { return `{"body":` + jsonString(restBody(st, "  ")) + "}" }},
	"java":           {print: javaTrace, noCounts: true},
	"java in json":   {print: func(st *status.Status) string { return `{"stack_trace":` + jsonString(javaTrace(st)) + "}" }, noCounts: true},
	"python":         {print: pythonError},
	"python rpc":     {print: pythonRPCError, noCounts: true},
	"python chain":   {print: pythonTrace},
	"python in json": {print: func(st *status.Status) string { return `{"message":` + jsonString(pythonTrace(st)) + "}" }},
	"node":           {print: nodeTrace, noCounts: true},
	"node json": {print: func(st *status.Status) string {
		return fmt.Sprintf(`{"err":{"code":%d,"details":%s,"stack":%s}}`, st.Code(), jsonString(st.Message()), jsonString(nodeTrace(st)))
	}, noCounts: true},
}
