// Loaded into every server before its own code: it listens on loopback alone, and ends if it dials anything else.
import net from 'node:net';

const { connect } = net.Socket.prototype;
net.Socket.prototype.connect = function (...args) {
  const [to, host] = args.flat();
  if ((to.host ?? host) !== '127.0.0.1') {
    console.error('this server tried to leave loopback, for', to.host ?? host ?? to.path ?? to);
    process.exit(1);
  }
  return connect.apply(this, args);
};

const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port.port ?? port, '127.0.0.1', ...rest.filter((arg) => typeof arg === 'function'));
};
