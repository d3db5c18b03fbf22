// Package tracing makes a span of each call, and sends it to an OpenTelemetry collector.
package tracing

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	lastExport    = 2 * time.Second
	maxStateBytes = 512 // what W3C Trace Context asks everyone to pass on
)

// Options describes the collector.
type Options struct {
	Endpoint string
	Headers  map[string]string
	Roots    *x509.CertPool // nil for the system's
	Sample   float64        // of the traces that begin here
	Version  string
	Log      *slog.Logger
}

// Tracer makes the spans.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// New returns a tracer. It does not contact the collector.
func New(ctx context.Context, options Options) (*Tracer, error) {
	with := []otlptracehttp.Option{otlptracehttp.WithEndpointURL(options.Endpoint), otlptracehttp.WithHeaders(options.Headers)}
	if options.Roots != nil {
		with = append(with, otlptracehttp.WithTLSClientConfig(&tls.Config{RootCAs: options.Roots}))
	}
	exporter, err := otlptracehttp.New(ctx, with...)
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "postern"), attribute.String("service.version", options.Version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be a list such as a=1,b=2: %w", err)
	}
	provider := sdk.NewTracerProvider(
		sdk.WithResource(service),
		sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(options.Sample))),
		// When its queue is full it drops spans, so no call waits for the collector.
		sdk.WithBatcher(&loggingExporter{exporter, options, rate.Sometimes{Interval: time.Minute}}),
	)
	return &Tracer{provider, provider.Tracer("postern")}, nil
}

// Close sends the spans that wait, if the collector takes them at once.
func (t *Tracer) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), lastExport)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // lost spans do not make an exit unclean
	return nil
}

// Begin is a [dispatch.Observer]. The context in _meta is the message's own, so
// it is the parent; the HTTP request's is then a link.
func (t *Tracer) Begin(meta json.RawMessage, header http.Header) (http.Header, func(dispatch.Summary)) {
	keys := wire.ObjectOf(meta)
	parent := remote(keys.String("traceparent"), keys.String("tracestate"))
	carrier := remote(header.Get("Traceparent"), strings.Join(header["Tracestate"], ","))
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
	if !parent.IsValid() {
		parent = carrier
	} else if carrier.IsValid() && carrier.SpanID() != parent.SpanID() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: carrier}))
	}
	if header != nil { // else the call is Postern's own
		options = append(options, trace.WithAttributes(attribute.String("network.transport", "tcp"), attribute.String("network.protocol.name", "http")))
	}
	ctx, span := t.tracer.Start(trace.ContextWithRemoteSpanContext(context.Background(), parent), "call", options...)
	onward := http.Header{}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(onward))
	return onward, func(call dispatch.Summary) {
		if span.IsRecording() {
			describe(span, &call)
		}
		span.End()
	}
}

// remote is not valid unless traceparent is.
func remote(traceparent, tracestate string) trace.SpanContext {
	if len(tracestate) > maxStateBytes {
		tracestate = ""
	}
	carrier := propagation.MapCarrier{"traceparent": traceparent, "tracestate": tracestate}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// describe follows OpenTelemetry's conventions for an MCP server's span, but for the
// attributes that would carry an app's data: mcp.resource.uri and the error's message.
// https://github.com/open-telemetry/semantic-conventions-genai/blob/main/docs/gen-ai/mcp.md#server
func describe(span trace.Span, call *dispatch.Summary) {
	span.SetName(strings.TrimSpace(call.Method + " " + cmp.Or(call.Tool, call.Prompt)))
	set := func(key, value string) {
		if value != "" {
			span.SetAttributes(attribute.String(key, value))
		}
	}
	set("mcp.method.name", call.Method)
	set("mcp.protocol.version", call.Revision)
	set("jsonrpc.request.id", call.RequestID)
	set("rpc.response.status_code", call.ErrorCode)
	set("gen_ai.tool.name", call.Tool)
	set("gen_ai.prompt.name", call.Prompt)
	if call.Method == wire.CallTool {
		set("gen_ai.operation.name", "execute_tool")
	}
	set("postern.upstream", call.Upstream)
	set("postern.call_id", call.CallID)
	set("postern.outcome", call.Outcome)
	if call.Outcome == audit.OutcomeError || call.Outcome == audit.OutcomeUnknown || call.Outcome == audit.OutcomeDenied {
		class := cmp.Or(call.ErrorCode, call.Outcome)
		if call.ToolError {
			class = "tool_error"
		}
		set("error.type", class)
		span.SetStatus(codes.Error, "")
	}
}

// loggingExporter tells the log of a collector's failures, now and then.
type loggingExporter struct {
	sdk.SpanExporter
	options  Options
	failures rate.Sometimes
}

func (e *loggingExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.failures.Do(func() {
			text := err.Error() // it quotes the collector, which may quote its key
			for _, value := range e.options.Headers {
				if words := strings.Fields(value); len(words) > 0 {
					text = strings.ReplaceAll(text, words[len(words)-1], mask.Placeholder)
				}
			}
			e.options.Log.Warn("traces are being dropped; check tracing.endpoint and the collector", "error", fmt.Sprintf("%.500s", text))
		})
	}
	return nil
}
