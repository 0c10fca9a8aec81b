package node

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"
)

// libraryLogger routes Proto.Actor's logs to zerolog, one level lower and with no message bodies,
// which can hold a task's environment.
func libraryLogger(log zerolog.Logger) *slog.Logger {
	return slog.New(libraryHandler{zerolog.NewSlogHandler(log)}).With("lib", "protoactor")
}

type libraryHandler struct{ next slog.Handler }

const oneLevel = slog.LevelInfo - slog.LevelDebug

func (h libraryHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level-oneLevel)
}

func (h libraryHandler) Handle(ctx context.Context, record slog.Record) error {
	lowered := slog.NewRecord(record.Time, record.Level-oneLevel, record.Message, record.PC)
	record.Attrs(func(attr slog.Attr) bool {
		lowered.AddAttrs(redact(attr))
		return true
	})
	return h.next.Handle(ctx, lowered)
}

func (h libraryHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return libraryHandler{h.next.WithAttrs(attrs)}
}

func (h libraryHandler) WithGroup(name string) slog.Handler {
	return libraryHandler{h.next.WithGroup(name)}
}

// redact keeps plain values, errors and PIDs, and of anything else only the type.
func redact(attr slog.Attr) slog.Attr {
	if attr.Key == "message" { // also zerolog's own key
		return slog.String("type", fmt.Sprintf("%T", attr.Value.Any()))
	}
	if attr.Value.Kind() != slog.KindAny {
		return attr
	}
	switch value := attr.Value.Any().(type) {
	case error:
		return attr
	case *actor.PID:
		return slog.String(attr.Key, value.GetAddress()+"/"+value.GetId())
	default:
		return slog.String(attr.Key, fmt.Sprintf("%T", value))
	}
}
