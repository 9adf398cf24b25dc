// Package slots decides which attempt goes on the wire next. It has four rules:
//
//  1. A free slot goes to the caller, then its organization, and then its host, that holds the fewest;
//     among equals it goes by turns, and time spent in a slot puts one's next turn back.
//  2. Hosts that are not known to be quick together leave one slot free, and so does any one caller or
//     organization while another is active.
//  3. Of a caller's slots for such hosts, every other one goes to its newest organization.
//  4. Short attempts to a quick host may share a turn: each follower takes over the slot from the one before.
//     A turn is given as many as should fit into 3 ms for each slot there is, and none starts after 250 ms.
//
// So however many of the other hosts hang, the quick ones keep a slot, and a newcomer starts within one timeout.
//
// A host is always meant for one organization, and the code calls that pair a lane. To have a turn is to be granted a slot.
//
// Where quick hosts hold four slots or more, up to a third as many further turns are given early. Such an
// attempt gets ready meanwhile, and takes the next slot that comes free.
//
// The fourth rule is for rates at which the processor is the limit. Only stored deliveries ask for it, after a
// long wait and while no send is waiting. With three slots it takes answers within 4 ms, and with 64 within 96 ms.
//
// The second rule keeps a slot free only once some host is known to be quick. A caller or an organization
// is active for a minute after its latest attempt, and its quick hosts and its others each leave a slot.
//
// A host is quick once it has answered within an eighth of the timeout, and counts as slow until then. It stays quick
// through one hang, but not two: the time of its slow answers adds up to a debt of at most two timeouts,
// and it is not quick while it owes more than one, or while a slow attempt is on the wire. Each quick
// answer, and each second, pays off a 500th of a timeout. A [Scheduler] remembers 32,768 quick hosts and as many
// others, and the outbox stores hashes of the quick ones across restarts.
//
// An attempt can still wait long in these cases:
//
//   - Hosts that were quick begin to hang. Each can hold up the others for two timeouts.
//   - Several organizations' hosts answer only just quickly enough. Other quick hosts then wait their turn
//     among them.
//   - Many hosts hang, and this one is slow, or new to an organization that has sent before. It takes turns
//     with them. A host that has hung twice and then mended counts as slow for up to 500 s.
//   - Several new organizations arrive together, and the later ones hang. The first waits a timeout for each,
//     or for its ordinary turn. After a restart with no database, every organization is new.
//   - More than about 8,000 organizations have stored deliveries for hosts that hang. A new one's stored
//     deliveries then wait for a place among them.
package slots
