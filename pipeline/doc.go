// Package pipeline is Sluice's domain: the types that an event takes on its way
// from a vendor's request to a finished flow run, and the ports through which the
// engine reaches the rest. It knows nothing of NATS or SQL.
//
// A request is verified and mapped into QueueEnvelopes, which are stored as
// Events. A [RouteResolver] sends each to its flows, as one [WorkItem] for each.
// Package worker claims those from a [WorkItemService], reads their records with a
// [BatchReadClient] and runs them with a [FlowInvoker].
//
// Later releases keep [QueueEnvelope] and [DeadLetter], with their functions and
// constants. The rest may change.
package pipeline
