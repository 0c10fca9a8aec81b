package node

import (
	"github.com/asynkron/protoactor-go/actor"
)

// Member is an entry of the member list.
type Member struct {
	// ID should be new for each registration, and short: a change of the list costs in proportion.
	ID string
	// Address is an executor's Node.Address. It is ignored for the driver's entry on an executor.
	Address string
}

// Admitted answers Admit. Like the other notices of this package, it is sent as a value.
type Admitted struct{ ID string }

// TopologyChanged gives the ids that joined and left in one ClusterTopology event.
// Receivers share the slices and must not change them.
type TopologyChanged struct{ Joined, Left []string }

// Dropped says that the connection to Address failed or could not be made, so messages sent there
// may be lost. It does not mean that the peer is dead. The next message dials again, so it is safe to
// resend at once; an address that stays down is tried at most twenty times a second.
// On an executor, Address is Config.Driver.
type Dropped struct{ Address string }

// Admit adds a member without blocking. Once the ClusterTopology event holds the member, notify
// (if not nil) receives Admitted; each call is answered, in order, repeats too.
//
// On a driver, a member with the same address or id is evicted first. Send the new member nothing
// before Admitted, or that eviction may lose it.
//
// On an executor the member is the driver, and replaces the previous one. The connection is left
// alone, so nothing is lost and there is no need to wait for Admitted.
func (n *Node) Admit(member Member, notify *actor.PID) {
	n.system.Root.Send(n.membership, admit{member, notify})
}

// Evict removes a member without blocking, and ignores an unknown id. It closes the connection to
// the member, with no Dropped: what was sent shortly before, or is sent before TopologyChanged
// reports the leave, may be lost.
func (n *Node) Evict(id string) { n.system.Root.Send(n.membership, evict{id}) }

// Subscribe sends TopologyChanged and Dropped to a local actor from now on. A change comes before
// the Admitted that it causes.
func (n *Node) Subscribe(pid *actor.PID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.subscribers = append(n.subscribers, pid)
}

func (n *Node) broadcast(notice any) {
	n.mu.Lock()
	subscribers := n.subscribers
	n.mu.Unlock()
	for _, pid := range subscribers {
		n.system.Root.Send(pid, notice)
	}
}

type (
	admit struct {
		member Member
		notify *actor.PID
	}
	evict   struct{ id string }
	publish struct{}
)

// membership is the actor that owns the member list. An update takes tens of milliseconds at a
// thousand members, so changes that arrive meanwhile share the next one.
type membership struct {
	topology  topology
	addressOf map[string]string
	idAt      map[string]string

	changed    map[string]bool // ids that joined or left since the last update
	unanswered []admit
	scheduled  bool
}

func (n *Node) startMembership(t topology, options ...actor.PropsOption) {
	m := &membership{topology: t, addressOf: map[string]string{}, idAt: map[string]string{}, changed: map[string]bool{}}
	n.membership = n.system.Root.SpawnPrefix(n.props(m, options...), "membership")
}

func (m *membership) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case admit:
		m.add(ctx, message.member.ID, m.topology.address(message.member))
		if message.notify != nil {
			m.unanswered = append(m.unanswered, message)
		}
		m.schedule(ctx)
	case evict:
		m.remove(ctx, message.id)
		m.schedule(ctx)
	case publish:
		m.scheduled = false
		m.publish(ctx)
	}
}

func (m *membership) add(ctx actor.Context, id, address string) {
	holder, taken := m.idAt[address]
	if taken && holder == id {
		return
	}
	if taken {
		m.remove(ctx, holder)
	}
	m.remove(ctx, id)
	m.markChanged(ctx, id)
	m.addressOf[id], m.idAt[address] = address, id
}

func (m *membership) remove(ctx actor.Context, id string) {
	address, known := m.addressOf[id]
	if !known {
		return
	}
	m.markChanged(ctx, id)
	delete(m.addressOf, id)
	delete(m.idAt, address)
}

// markChanged notes a coming change. Two changes of one id would cancel out within an update, so the
// earlier one is published first.
func (m *membership) markChanged(ctx actor.Context, id string) {
	if m.changed[id] {
		m.publish(ctx)
	}
	m.changed[id] = true
}

// schedule puts an update behind whatever is in the mailbox now.
func (m *membership) schedule(ctx actor.Context) {
	if !m.scheduled {
		m.scheduled = true
		ctx.Send(ctx.Self(), publish{})
	}
}

func (m *membership) publish(ctx actor.Context) {
	if len(m.changed) > 0 {
		m.topology.update(m.addressOf)
		clear(m.changed)
	}
	for _, answer := range m.unanswered {
		ctx.Send(answer.notify, Admitted{ID: answer.member.ID})
	}
	m.unanswered = nil
}
