package lifecycle

import "context"

// A Loss is what one destructive write does away with. The step that plans the write
// shows it in preview and hands the same value to its driver's gate, so the two cannot differ.
type Loss struct {
	// What says it in plain words: "delete the data of scsi1 (cephpool:vm-100-disk-1)".
	What string
	// AskedBy names the input that calls for it, or is [AskedByDelete].
	AskedBy string
	// Superseded is set if the data lives on elsewhere or is made anew, as after a move. Preview does not warn of that.
	Superseded bool
}

// AskedByDelete is the reason for the losses of a resource that Pulumi deletes.
const AskedByDelete = "the deletion of the resource"

// String returns what is lost.
func (l Loss) String() string { return l.What }

// Disruptive makes a step that embeds the loss a warning in preview.
func (l Loss) Disruptive() bool { return !l.Superseded }

type permitKey struct{}

// Permit returns the context for the request that causes a loss. Only a driver's gate calls it,
// after its checks. A driver's client refuses to send a destructive request without it.
func Permit(ctx context.Context, loss Loss) context.Context {
	return context.WithValue(ctx, permitKey{}, loss)
}

// Permitted reports whether a gate has let the context's request through.
func Permitted(ctx context.Context) bool {
	loss, ok := ctx.Value(permitKey{}).(Loss)
	return ok && loss.AskedBy != ""
}
