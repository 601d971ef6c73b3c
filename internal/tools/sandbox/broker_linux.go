package sandbox

import (
	"os"

	"golang.org/x/sys/unix"
)

// brokerDescriptor is where a nested keeper finds the socket to its Box's broker.
const brokerDescriptor = 4

// broker stands in for the network and IPC namespaces that the Landlock tier lacks. All the commands of a Box share
// these, so the broker runs in the Box's first keeper, and the nested keepers send it their commands' calls.
type broker struct {
	network *network
	ipc     *ipcObjects
}

// brokeredCalls holds the handler of each system call that goes to the broker.
var brokeredCalls = brokerHandlers()

func brokerHandlers() map[uint32]func(*broker, *trap) (int, error) {
	handlers := map[uint32]func(*broker, *trap) (int, error){}
	for call, handle := range networkCalls {
		handlers[call] = func(b *broker, t *trap) (int, error) { return handle(b.network, t) }
	}
	for _, kind := range ipcKinds {
		handlers[kind.get] = func(b *broker, t *trap) (int, error) { return b.ipc.get(kind, t) }
		for _, call := range append([]uint32{kind.control}, kind.uses...) {
			handlers[call] = func(b *broker, t *trap) (int, error) { return b.ipc.use(kind, t) }
		}
	}
	return handlers
}

// startBroker returns a broker, and the socket through which nested keepers reach it.
func startBroker(spec Spec) (*broker, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	b := &broker{network: newNetwork(spec), ipc: new(ipcObjects)}
	go b.receive(pair[0])
	return b, os.NewFile(uintptr(pair[1]), "broker"), nil
}

func (b *broker) handle(t *trap) { t.answer(brokeredCalls[t.call](b, t)) }

// forwardedTrap travels with the listener that the call came from, so that the broker can answer it directly.
type forwardedTrap struct {
	notification
	readOnly bool
}

func (b *broker) receive(socket int) {
	rights := make([]byte, unix.CmsgSpace(4))
	for {
		var in forwardedTrap
		_, length, _, _, err := unix.Recvmsg(socket, bytesOf(&in), rights, unix.MSG_CMSG_CLOEXEC)
		if err == unix.EINTR {
			continue
		}
		controls, _ := unix.ParseSocketControlMessage(rights[:length])
		if err != nil || len(controls) != 1 {
			os.Exit(1) // The call would wait forever. Ending the Box reports the failure.
		}
		listeners, _ := unix.ParseUnixRights(&controls[0])
		go func() {
			b.handle(&trap{notification: in.notification, listener: listeners[0], readOnly: in.readOnly})
			_ = unix.Close(listeners[0])
		}()
	}
}

// sendToBroker has the broker answer a call.
func (k *keeper) sendToBroker(t *trap) {
	if k.broker != nil {
		go k.broker.handle(t) // A connect may block.
		return
	}
	out := forwardedTrap{t.notification, t.readOnly}
	if err := unix.Sendmsg(brokerDescriptor, bytesOf(&out), unix.UnixRights(t.listener), nil, unix.MSG_NOSIGNAL); err != nil {
		t.answer(0, err)
	}
}
