// sigref test vectors: tanh in int8, under the profile standard.
// An input q is a int8 that stands for (q - 0) * 0.03125.
// A result q is a int8 that stands for (q - 0) * 0.0078125.
// Each of the 3 rows has 4 bit patterns: x, low, high, expected.
// A result passes if it is from low to high as a number, or equals a later pattern (any NaN equals a NaN).
// Run it:  iverilog tanh_int8_tb.v your_design.v && vvp a.out
module tanh_int8_tb;
    reg clk = 0;
    reg [7:0] x;
    wire [7:0] y;

    // BEGIN YOUR CODE (a new export keeps it)
    localparam LATENCY = 3;  // rising edges of clk from x to y
    reg rst = 0, in_valid = 1;
    wire out_valid;
    staged dut(.clk(clk), .rst(rst), .enable(1'b1), .in_valid(in_valid), .x(x), .out_valid(out_valid), .y(y));
    // END YOUR CODE

    localparam [7:0] SIGN = 8'h80;
    integer failures = 0;

    function is_nan(input [7:0] bits);
        is_nan = 1'b0;
    endfunction

    function [7:0] rank(input [7:0] bits);
        rank = bits ^ SIGN;
    endfunction

    task check(input [7:0] first, input [7:0] low, high, expected);
        reg passes;
        begin
            x = first;
            repeat (LATENCY) begin
                #1 clk = 1;
                #1 clk = 0;
            end
            #1 passes = !is_nan(y) && rank(low) <= rank(y) && rank(y) <= rank(high);
            if (y == expected || (is_nan(y) && is_nan(expected))) passes = 1;
            if (passes !== 1'b1 || ^y === 1'bx) begin
                failures = failures + 1;
                if (failures <= 10) $display("FAIL: input 0x%h got 0x%h expected 0x%h", x, y, expected);
            end
        end
    endtask

    initial begin
        check(8'h80, 8'h80, 8'h81, 8'h80);
        check(8'h81, 8'h80, 8'h81, 8'h80);
        check(8'hdf, 8'h9c, 8'h9e, 8'h9d);
        $display("%s tanh_int8: 3 vectors, %0d failures", failures ? "FAIL" : "PASS", failures);
        if (failures) $fatal(1);
        $finish;
    end
endmodule
