# The whole operating system of a test server: it adds one to the first word of its boot disk's second sector, and halts.
  .code16
  .set COUNTER, 0x8000
  .set READ_ONE_SECTOR, 0x0201
  .set WRITE_ONE_SECTOR, 0x0301

  xor %ax, %ax
  mov %ax, %ds
  mov %ax, %es
  mov $COUNTER, %bx
  mov $2, %cx            # cylinder 0, sector 2
  mov $0, %dh            # head 0; the BIOS has put the boot disk in %dl
  mov $READ_ONE_SECTOR, %ax
  int $0x13
  incw COUNTER
  mov $WRITE_ONE_SECTOR, %ax
  int $0x13
  cli
halt:
  hlt
  jmp halt

  # Nova refuses an image whose partition table is empty.
  .org 446
  .byte 0, 0, 0, 0, 0x83, 0, 0, 0
  .long 8, 8             # first sector, and length

  .org 510
  .word 0xaa55
