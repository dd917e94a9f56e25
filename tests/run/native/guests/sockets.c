#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "show.h"

#define ADDRESS(value) (struct sockaddr *)&(value), sizeof(value)

static char text[1 << 20];

static int events_of(int fd, int wanted) {
    struct pollfd record = {fd, wanted, 0};
    poll(&record, 1, 0);
    return record.revents;
}

static int await(int fd, int wanted) {
    return poll(&(struct pollfd){fd, wanted, 0}, 1, -1);
}

static int option(int fd, int level, int name) {
    int value = -1;
    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) == 0 ? value : -1;
}

static void pairs(int style) {
    int ends[2];
    SHOW(socketpair(AF_UNIX, style, 0, ends));
    SHOW(write(ends[0], "one", 3) + write(ends[0], "three", 5));
    SHOW(recv(ends[1], text, 99, MSG_PEEK));
    SHOW(read(ends[1], text, 2));
    SHOW(read(ends[1], text, 99));
    SHOW(recv(ends[1], text, 99, MSG_DONTWAIT));
    SHOW(option(ends[0], SOL_SOCKET, SO_TYPE));
    SHOW(close(ends[0]));
    SHOW(events_of(ends[1], POLLIN | POLLOUT | POLLRDHUP));
    SHOW(send(ends[1], "x", 1, MSG_NOSIGNAL));
    SHOW(close(ends[1]));
}

static void passing_descriptors(void) {
    int ends[2], pipe_ends[2], received;
    SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) + pipe(pipe_ends));
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){text, 1}, .msg_iovlen = 1};
    message.msg_control = control, message.msg_controllen = sizeof control;
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &pipe_ends[1], sizeof(int));
    SHOW(sendmsg(ends[0], &message, 0));
    SHOW(close(pipe_ends[1]));
    SHOW(recvmsg(ends[1], &message, MSG_CMSG_CLOEXEC));
    memcpy(&received, CMSG_DATA(header), sizeof received);
    printf("%d %d %#x\n", (int)message.msg_controllen, fcntl(received, F_GETFD), message.msg_flags);
    SHOW(write(received, "ab", 2));
    SHOW(close(received));
    SHOW(read(pipe_ends[0], text, 9));
    SHOW(read(pipe_ends[0], text, 9));

    pid_t child = IN_CHILD(exit(write(ends[0], text, sizeof text) != sizeof text));
    SHOW(recv(ends[1], text, sizeof text, MSG_WAITALL));
    SHOW(status_of(child, 0));
    SHOW(setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 5000}, sizeof(struct timeval)));
    SHOW(read(ends[1], text, 1));
}

static void named(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"}, found;
    socklen_t length = sizeof found;
    int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    struct stat status;
    SHOW(connect(client, ADDRESS(address)));
    SHOW(bind(server, ADDRESS(address)));
    SHOW(bind(client, ADDRESS(address)));
    SHOW(stat("socket", &status) == 0 && S_ISSOCK(status.st_mode));
    SHOW(connect(client, ADDRESS(address)));
    SHOW(accept(server, NULL, NULL));
    SHOW(listen(server, 1));
    SHOW(connect(client, ADDRESS(address)));
    SHOW(getpeername(client, (struct sockaddr *)&found, &length));
    printf("%s %u\n", found.sun_path, length);
    int accepted = accept(server, NULL, NULL);
    struct ucred peer;
    SHOW(getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid == getpid());
    SHOW(shutdown(client, SHUT_WR));
    SHOW(read(accepted, text, 1));
    SHOW(write(accepted, "x", 1));
    SHOW(unlink("socket"));
}

/* A socket on a spare port of the loopback address. */
static int bound(int style, struct sockaddr_in *address) {
    int fd = socket(AF_INET, style, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    SHOW(bind(fd, ADDRESS(*address)));
    SHOW(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    return fd;
}

static void tcp(void) {
    struct sockaddr_in address, peer;
    int server = bound(SOCK_STREAM, &address), client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), waiting;
    SHOW(bind(client, ADDRESS(address)));
    SHOW(read(client, text, 1));
    SHOW(connect(client, ADDRESS(address)));
    SHOW(await(client, POLLOUT));
    SHOW(option(client, SOL_SOCKET, SO_ERROR));
    SHOW(listen(server, 5) + close(client));
    pid_t child = IN_CHILD({
        client = socket(AF_INET, SOCK_STREAM, 0);
        nap();
        if (connect(client, ADDRESS(address)) || write(client, "hello", 5) != 5) exit(1);
        exit(recv(client, text, sizeof text, MSG_WAITALL) != sizeof text);
    });
    int accepted = accept(server, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    printf("%s %d\n", inet_ntoa(peer.sin_addr), peer.sin_port != address.sin_port);
    SHOW(setsockopt(accepted, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    SHOW(option(accepted, IPPROTO_TCP, TCP_NODELAY) + option(server, SOL_SOCKET, SO_ACCEPTCONN));
    SHOW(await(accepted, POLLIN));
    SHOW(ioctl(accepted, FIONREAD, &waiting) ? -1 : waiting);
    SHOW(read(accepted, text, 99));
    SHOW(write(accepted, text, sizeof text));
    SHOW(read(accepted, text, 99));
    SHOW(status_of(child, 0));
    SHOW(send(accepted, "x", 1, MSG_NOSIGNAL));
    nap();
    SHOW(send(accepted, "x", 1, MSG_NOSIGNAL));
}

static void udp(void) {
    struct sockaddr_in first_address, second_address, sender;
    int first = bound(SOCK_DGRAM, &first_address), second = bound(SOCK_DGRAM, &second_address);
    SHOW(write(first, "x", 1));
    SHOW(sendto(first, text, 70000, 0, ADDRESS(second_address)));
    SHOW(sendto(first, "hello", 5, 0, ADDRESS(second_address)) + sendto(first, "", 0, 0, ADDRESS(second_address)));
    SHOW(recvfrom(second, text, 2, MSG_TRUNC, (struct sockaddr *)&sender, &(socklen_t){sizeof sender}));
    SHOW(memcmp(&sender, &first_address, sizeof sender));
    SHOW(read(second, text, 9));
    SHOW(connect(first, ADDRESS(second_address)) + close(second));
    SHOW(write(first, "x", 1));
    SHOW(read(first, text, 1));
}

int main(void) {
    SHOW(socket(99, SOCK_STREAM, 0));
    SHOW(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP));
    SHOW(listen(1, 1));
    pairs(SOCK_STREAM);
    pairs(SOCK_DGRAM);
    pairs(SOCK_SEQPACKET);
    passing_descriptors();
    named();
    tcp();
    udp();
}
