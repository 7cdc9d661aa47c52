package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// otlpSetting returns one of the exporter's variables. That for traces comes first.
func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// tracesWanted reads the variables that the SDK leaves to its user. It refuses
// what the SDK would pass over, sending the traces to its default address.
func tracesWanted() (bool, error) {
	exporter, endpoint := os.Getenv("OTEL_TRACES_EXPORTER"), otlpSetting("ENDPOINT")
	disabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
	if disabled || exporter == "none" || exporter == "" && endpoint == "" {
		return false, nil
	}
	if exporter != "" && exporter != "otlp" {
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: want otlp or none", exporter)
	}
	if protocol := otlpSetting("PROTOCOL"); protocol != "" && protocol != "http/protobuf" && protocol != "http/json" {
		return false, fmt.Errorf(
			"OTEL_EXPORTER_OTLP_PROTOCOL is %q: want http/protobuf or http/json, usually on port 4318", protocol)
	}
	u, err := url.Parse(endpoint)
	if endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		// The value is left out, since it may hold a password.
		return false, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be like http://collector:4318")
	}
	return true, nil
}

// newProvider leaves the address, headers, sampling and batching to the SDK's
// reading of the environment.
func newProvider(ctx context.Context, process Process, failures *FailureLog) (*sdk.TracerProvider, error) {
	described, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName(process.Service), semconv.ServiceInstanceID(process.Name)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("export traces: %w", err)
	}
	return sdk.NewTracerProvider(sdk.WithResource(described), sdk.WithBatcher(loggedExporter{exporter, failures})), nil
}

// A loggedExporter logs its errors, which the SDK would hand to a global handler.
type loggedExporter struct {
	sdk.SpanExporter
	failures *FailureLog
}

func (e loggedExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	t := topic{level: slog.LevelWarn, message: "could not export traces"}
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil && e.failures.admit(t) {
		e.failures.write(t, slog.Int("spans", len(spans)), slog.Any("error", err))
	}
	return nil
}
