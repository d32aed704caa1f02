// Starts a Cortex-M3 under QEMU's lm3s6965evb, with its UART for a console.
#include <stdint.h>
#include <string.h>

extern char data_start[], data_end[], data_load[], bss_start[], bss_end[], stack_top[];
int main(void);

int _write(int file, const char *text, int size) {
    for (int i = 0; i < size; i++) *(volatile uint32_t *)0x4000c000 = text[i];
    return size;
}

void reset(void) {
    memcpy(data_start, data_load, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    _write(1, "\xff\0\xfe\x1b[32mboot: entry 0x00000041\x1b[0m\r\n", 36);
    main();
    *(volatile uint32_t *)0xe000ed0c = 0x05fa0004;  // asks for a reset, at which QEMU ends
    for (;;) {}
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {stack_top, reset};
