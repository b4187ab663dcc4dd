//! A tiny guest that greets, echoes what is typed at its serial port, and takes a few bytes as
//! orders. It keeps a CPU busy until it halts.

use super::tiny_guest::{GREETING, elf_with};

pub const POWER_OFF: u8 = 1;
/// The guest jumps to an address that has no memory, which fails its vCPU.
pub const FAIL: u8 = 2;
/// The guest prints [`BURST_BYTES`] dots, and then `!`.
pub const BURST: u8 = 3;
/// The guest prints for ever, and makes the VMM log a warning for each byte.
pub const FLOOD: u8 = 4;
pub const HALT: u8 = 5;

pub const BURST_BYTES: usize = 20_000;

#[rustfmt::skip]
const CODE: [u8; 79] = [
    0x66, 0xba, 0xf8, 0x03,    //        mov dx, 0x3f8 (the serial port's data)
    0xb0, GREETING,            //        mov al, GREETING
    0xee,                      // echo:  out dx, al
    0x66, 0xba, 0xfd, 0x03,    // wait:  mov dx, 0x3fd (its status)
    0xec,                      //        in al, dx
    0xa8, 0x01,                //        test al, 1
    0x74, 0xf7,                //        jz wait
    0x66, 0xba, 0xf8, 0x03,    //        mov dx, 0x3f8
    0xec,                      //        in al, dx
    0x3c, POWER_OFF,           //        cmp al, POWER_OFF
    0x74, 0x13,                //        je off
    0x3c, FAIL,                //        cmp al, FAIL
    0x74, 0x18,                //        je fail
    0x3c, BURST,               //        cmp al, BURST
    0x74, 0x1b,                //        je burst
    0x3c, FLOOD,               //        cmp al, FLOOD
    0x74, 0x25,                //        je flood
    0x3c, HALT,                //        cmp al, HALT
    0x75, 0xdd,                //        jne echo
    0xf4,                      // halt:  hlt
    0xeb, 0xfd,                //        jmp halt
    0x66, 0xba, 0x00, 0x06,    // off:   mov dx, 0x600 (ACPI's sleep control)
    0xb0, 0x34,                //        mov al, 0x34 (state S5)
    0xee,                      //        out dx, al
    0xeb, 0xf4,                //        jmp halt
    0xb8, 0, 0, 0, 0xd0,       // fail:  mov eax, 0xd0000000
    0xff, 0xe0,                //        jmp eax
    0xb9, 0x20, 0x4e, 0, 0,    // burst: mov ecx, BURST_BYTES
    0xb0, b'.',                //        mov al, '.'
    0xee,                      // dot:   out dx, al
    0xe2, 0xfd,                //        loop dot
    0xb0, b'!',                //        mov al, '!'
    0xeb, 0xbc,                //        jmp echo
    0xee,                      // flood: out dx, al
    0xe6, 0x80,                //        out 0x80, al (the debug port)
    0xeb, 0xfb,                //        jmp flood
];

pub fn elf() -> Vec<u8> {
    elf_with(&CODE)
}
