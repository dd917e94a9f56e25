#include <sys/ioctl.h>
#include <termios.h>

#include "show.h"

static int master, terminal;

static void type(const char *keys) {
    if (write(master, keys, strlen(keys)) < 0) abort();
}

/* Prints what can be read, with control characters as numbers. */
static void show_read(const char *label, int fd) {
    char text[99];
    poll(&(struct pollfd){fd, POLLIN, 0}, 1, 5000);
    nap();
    long count = read(fd, text, sizeof text);
    for (long i = 0; i < count; i++) printf(text[i] < ' ' ? "<%d>" : "%c", text[i]);
    show(label, count);
}

static void editing(void) {
    type("abx\177c word\027d\rsecond\004\004");
    show_read(" echoed", master);
    for (int i = 0; i < 3; i++) show_read(" line", terminal);
    SHOW(write(terminal, "out\n", 4));
    show_read(" shown", master);
    struct termios settings, raw;
    SHOW(tcgetattr(terminal, &settings));
    raw = settings;
    cfmakeraw(&raw);
    SHOW(tcsetattr(terminal, TCSAFLUSH, &raw));
    type("\003\r");
    show_read(" raw", terminal);
    SHOW(tcsetattr(terminal, TCSANOW, &settings));
}

static void end_with_signal(int number) {
    _exit(number);
}

/* What a shell does. */
static void control_jobs(void) {
    SHOW(tcgetpgrp(terminal));
    SHOW(setsid() > 0);
    SHOW(ioctl(terminal, TIOCSCTTY, 0));
    SHOW(tcgetpgrp(open("/dev/tty", O_RDWR)) == getpid());
    pid_t job = IN_CHILD(char key; setpgid(0, 0); exit(read(terminal, &key, 1)));
    SHOW(status_of(job, WUNTRACED));
    SHOW(tcsetpgrp(terminal, job));
    SHOW(kill(job, SIGCONT));
    type("\032");
    SHOW(status_of(job, WUNTRACED));
    SHOW(kill(job, SIGCONT));
    type("\003");
    SHOW(status_of(job, 0));
    SHOW(tcsetpgrp(terminal, getpid()));
    signal(SIGTTOU, SIG_IGN);
    SHOW(tcsetpgrp(terminal, getpid()));
    fflush(stdout);
    signal(SIGWINCH, end_with_signal);
    ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 80});
}

int main(void) {
    master = posix_openpt(O_RDWR | O_NOCTTY);
    SHOW(open(ptsname(master), O_RDWR));
    SHOW(grantpt(master) + unlockpt(master));
    terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    SHOW(isatty(terminal) + strcmp(ttyname(terminal), ptsname(master)));
    editing();
    SHOW(status_of(IN_CHILD(control_jobs()), 0));
    struct winsize size;
    SHOW(ioctl(terminal, TIOCGWINSZ, &size) ? -1 : size.ws_col);
    show_read(" echoed", master);
    SHOW(close(terminal));
    show_read("closed", master);
}
